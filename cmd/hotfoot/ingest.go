package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	protobuf "google.golang.org/protobuf/proto"

	"github.com/hotfootdb/hotfoot/ingress/load"
	"github.com/hotfootdb/hotfoot/internal/bucket/fetch"
	"github.com/hotfootdb/hotfoot/internal/format"
	"github.com/hotfootdb/hotfoot/internal/format/csv"
	"github.com/hotfootdb/hotfoot/proto"
)

// uploadBytes is the size of a message of a file's data, and of the connection's write buffer.
const uploadBytes = 256 << 10

func ingestCommand(t *target) *cobra.Command {
	start, parallel := &proto.LoadStart{}, 0
	cmd := &cobra.Command{
		Use:   "ingest [--table T] FILE_OR_URL...",
		Short: "Load CSV, JSON, Parquet and ORC files",
		Long: `Load files, globs, folders, standard input (-), and http(s), s3, gs and az URLs or prefixes, read with
your credentials. Files may be of any size, plain or compressed with gzip or zstd. A folder such as
day=5 below a source gives the rows of its files a column.

Each file is checked whole before any of it is stored. If a load is interrupted, run the same
command again: it stores only the rows that are missing.`,
		Example: `  hotfoot ingest --table eventlog flights.csv
  hotfoot ingest --table eventlog 'exports/*.parquet' logs/
  hotfoot ingest --table eventlog s3://bucket/events/2024/
  hotfoot ingest --table orders --dates dmy --text zip orders.csv
  cat events.jsonl | hotfoot ingest --table eventlog -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := format.OptionsOf(start, csv.Flags); err != nil {
				return err
			}
			if parallel < 1 {
				return errors.New("--parallel is at least 1")
			}
			if len(args) == 0 && terminalWidth(cmd.InOrStdin()) > 0 {
				return errors.New("name a file, a folder or a URL, or pipe the data in; see `hotfoot ingest --help`")
			} else if len(args) == 0 {
				args = []string{stdinArg}
			}
			conn, err := t.dial(cmd.Context(), grpc.WithWriteBufferSize(uploadBytes))
			if err != nil {
				return err
			}
			defer conn.Close()
			in := &ingester{loads: proto.NewLoadsClient(conn), address: conn.Target(), start: start, stdin: cmd.InOrStdin()}
			if !cmd.Flags().Changed("parallel") {
				node, _ := proto.NewIngressClient(conn).Identify(cmd.Context(), &proto.IdentifyRequest{}) // a load meets the same error
				in.small = load.NewSmallFiles(node.GetCluster() != "")
			}
			return in.run(cmd.Context(), args, parallel, newLoadReport(cmd.OutOrStdout(), cmd.ErrOrStderr()))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVarP(&start.Tables, "table", "t", nil, "the `table` to load into; without it, rows are routed by their hash column")
	flags.IntVar(&parallel, "parallel", 4, "how many `files` to load at once; by default, more if they are small and the node has storage.bucket")
	load.Flags(flags, start)
	for name, values := range map[string][]string{"format": {"csv", "json", "parquet", "orc"}, "dates": {"dmy", "mdy"}, "decimal": {"point", "comma"}} {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)))
	}
	return cmd
}

// ingester sends files to one node.
type ingester struct {
	loads   proto.LoadsClient
	address string
	start   *proto.LoadStart
	stdin   io.Reader
	fetch   fetch.Client
	small   load.SmallFiles
	records sync.Map // a folder to the function that returns its lake's columns
}

func (in *ingester) run(ctx context.Context, args []string, parallel int, report *loadReport) error {
	sources := in.expand(ctx, args)
	report.begin(sources)
	var hopeless atomic.Bool // the node would refuse any other file too
	var loads sync.WaitGroup
	slots := make(chan struct{}, parallel)
	for _, s := range sources {
		if slots <- struct{}{}; hopeless.Load() || ctx.Err() != nil {
			break
		}
		loads.Go(func() {
			slot := in.small.Take(slots)
			defer slot.Release()
			err := s.err
			if err == nil {
				err = in.load(ctx, s, slot, report)
			}
			switch status.Code(err) {
			case codes.Unavailable, codes.Unauthenticated, codes.NotFound, codes.Unimplemented:
				hopeless.Store(true)
			}
			report.finish(s, in.explain(ctx, err))
		})
	}
	loads.Wait()
	return report.end()
}

func (in *ingester) explain(ctx context.Context, err error) error {
	const resume = "run the command again to store what is missing"
	switch {
	case err != nil && ctx.Err() != nil:
		return errors.New("interrupted; " + resume)
	case status.Code(err) == codes.Unavailable:
		return fmt.Errorf("%w; once the node at %s is serving, %s", err, in.address, resume)
	}
	return err
}

// load sends one file and follows its load to the end.
func (in *ingester) load(ctx context.Context, s *loadSource, slot *load.Slot, report *loadReport) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	o, name, err := in.open(ctx, s)
	if err != nil {
		return err
	}
	defer o.Close()
	slot.Size(o.Size)
	stream, err := in.loads.Load(ctx)
	if err != nil {
		return err
	}
	start := protobuf.CloneOf(in.start)
	if start.LakeColumns, err = in.lakeColumns(ctx, s); err != nil {
		return err
	}
	start.Source, start.Size, start.Folders = name, o.Size, s.folders
	// io.EOF means that the node has ended the call, and Recv tells why.
	if err := upload(stream, start, o, func(sent int64) { report.sent(s, sent, o.Size) }); err != nil && err != io.EOF { //nolint:errorlint // a read error may wrap it
		return err
	}
	for {
		progress, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		report.advance(s, progress)
	}
}

func upload(stream proto.Loads_LoadClient, start *proto.LoadStart, o *fetch.Object, report func(sent int64)) error {
	if err := stream.Send(&proto.LoadRequest{Start: start}); err != nil {
		return err
	}
	content := o.Reader()
	defer content.Close()
	buf := make([]byte, min(o.Size, uploadBytes))
	for sent := int64(0); sent < o.Size; {
		n, err := io.ReadFull(content, buf[:min(o.Size-sent, uploadBytes)])
		if err != nil {
			return fmt.Errorf("after %d bytes: %w", sent, err)
		}
		if err := stream.Send(&proto.LoadRequest{Data: buf[:n]}); err != nil {
			return err
		}
		sent += int64(n)
		report(sent)
	}
	return stream.CloseSend()
}
