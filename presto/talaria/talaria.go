// Package talaria is Talaria's gRPC Query service, through which its clients read tables split by split.
package talaria

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/cluster"
	"github.com/hotfootdb/hotfoot/internal/table"
	"github.com/hotfootdb/hotfoot/internal/table/codec"
	"github.com/hotfootdb/hotfoot/presto/split"
	"github.com/hotfootdb/hotfoot/proto"
)

const (
	// pageTime is when a client that pages gets its reply, however few rows have been found.
	pageTime = 2 * time.Second
	// blockOverhead bounds the bytes of a column besides its rows.
	blockOverhead = 32
)

// unpagedRows is the size of the Query service's splits. They are small, so that
// a client that cannot page has a fair chance to get each in one reply.
const unpagedRows = 64 << 10

// Options configures a Service.
type Options struct {
	Local      *table.Local  // the tables whose splits are read here
	Catalog    table.Catalog // answers metadata and plans; Local if nil
	Node       *cluster.Node // nil on a node that is alone; else a call for another node's split is passed on to it
	ThriftPort int           // Talaria gives it as the port of a split's host
	MaxBytes   int           // the gRPC server's limit on a reply
	// Allow, if set, returns the error for a caller who may not read a table. Describe leaves such a table out.
	Allow func(ctx context.Context, table string) error
}

// Service is Talaria's gRPC Query service. Unlike an engine, its
// clients take what they get, so it applies their filters to every row.
type Service struct {
	proto.UnimplementedQueryServer
	source  split.Source
	options Options
	// Forwarded calls are counted apart, or two nodes could each fill their slots with calls that wait for the other.
	pages, forwards *semaphore.Weighted
}

// New returns the service, for proto.RegisterQueryServer.
func New(o Options) *Service {
	if o.Allow == nil {
		o.Allow = func(context.Context, string) error { return nil }
	}
	slots := int64(split.PageSlots())
	s := &Service{
		source: split.Source{Local: o.Local, Catalog: cmp.Or[table.Catalog](o.Catalog, o.Local)}, options: o, pages: semaphore.NewWeighted(slots), forwards: semaphore.NewWeighted(slots),
	}
	if o.Node != nil {
		o.Node.HandleNodeWide(rowsOperation, s.serveForwarded)
	}
	return s
}

// Describe lists the tables and their columns.
func (s *Service) Describe(ctx context.Context, _ *proto.DescribeRequest) (*proto.DescribeResponse, error) {
	tables, err := s.source.Catalog.Tables(ctx, s.source.Catalog.Schemas()[0])
	if err != nil {
		return nil, toStatus(err)
	}
	response := &proto.DescribeResponse{}
	for _, name := range tables {
		if s.options.Allow(ctx, name) != nil {
			continue
		}
		one, err := s.DescribeTable(ctx, &proto.DescribeTableRequest{Name: name})
		if err != nil {
			return nil, err
		}
		response.Tables = append(response.Tables, one.Table)
	}
	return response, nil
}

// DescribeTable gives a table's keys and its columns, under their real names.
func (s *Service) DescribeTable(ctx context.Context, r *proto.DescribeTableRequest) (*proto.DescribeTableResponse, error) {
	schema, info, err := s.table(ctx, "", r.Name)
	if err != nil {
		return nil, toStatus(err)
	}
	meta := &proto.TableMeta{Schema: schema, Table: info.Name, Hashby: info.HashBy, Sortby: info.SortBy}
	for _, f := range info.Columns {
		meta.Columns = append(meta.Columns, &proto.ColumnMeta{Name: f.Name, Type: strings.ToUpper(f.Type.SQL())})
	}
	return &proto.DescribeTableResponse{Table: meta}, nil
}

// table describes a table. Talaria ignores the schema, so any unknown one is the default.
func (s *Service) table(ctx context.Context, schema, name string) (string, table.Info, error) {
	if err := s.options.Allow(ctx, name); err != nil {
		return "", table.Info{}, err
	}
	if schemas := s.source.Catalog.Schemas(); !slices.Contains(schemas, schema) {
		schema = schemas[0]
	}
	info, err := s.source.Catalog.Describe(ctx, schema, name)
	return schema, info, err
}

// GetNodes lists the gRPC address of every node.
func (s *Service) GetNodes(ctx context.Context, _ *proto.GetNodesRequest) (*proto.GetNodesResponse, error) {
	nodes, response := s.source.Catalog.Nodes(), &proto.GetNodesResponse{}
	if len(nodes) == 0 {
		nodes = []table.Address{dialled(ctx)}
	}
	for _, node := range nodes {
		response.Nodes = append(response.Nodes, endpoint(node))
	}
	return response, nil
}

// dialled returns the address by which the caller knows this node, the only one that is sure to work for it.
func dialled(ctx context.Context) table.Address {
	authority := strings.Join(metadata.ValueFromIncomingContext(ctx, ":authority"), "")
	host, port, err := net.SplitHostPort(authority)
	if err != nil {
		return table.Address{Host: authority, Port: 443} // gRPC's default
	}
	number, _ := strconv.Atoi(port) // the caller has just used it
	return table.Address{Host: host, Port: number}
}

func endpoint(a table.Address) *proto.Endpoint {
	return &proto.Endpoint{Host: a.Host, Port: int32(a.Port)}
}

// GetSplits plans a query. Talaria's clients never ask for more splits, so it returns them all.
func (s *Service) GetSplits(ctx context.Context, r *proto.GetSplitsRequest) (*proto.GetSplitsResponse, error) {
	schema, info, err := s.table(ctx, r.Schema, r.Table)
	if err != nil {
		return nil, toStatus(err)
	}
	filter, possible, err := parseFilters(info, r.Filters)
	if err != nil || !possible {
		return &proto.GetSplitsResponse{}, toStatus(err)
	}
	all := split.NamesOf(info.Columns)
	wanted := all.Readable(info)
	for _, d := range filter {
		wanted = append(wanted, d.Column)
	}
	picked, err := all.Pick(info, wanted)
	if err != nil {
		return nil, toStatus(err)
	}
	q := table.Query{Table: info.Name, Columns: picked.Fields, Filter: filter, PartRows: unpagedRows}
	splits, err := s.source.Catalog.Plan(ctx, schema, q)
	if err != nil {
		return nil, toStatus(err)
	}

	encoded, response := split.Plan{Schema: schema, Query: q, SQL: picked.SQL}.Encode(), &proto.GetSplitsResponse{}
	if size := len(encoded) * len(splits); size > s.options.MaxBytes {
		return nil, status.Errorf(codes.ResourceExhausted,
			"%d splits take %d bytes, over the limit of %d for one reply; narrow the filters", len(splits), size, s.options.MaxBytes)
	}
	for _, one := range splits {
		if one.Host == (table.Address{}) {
			one.Host = table.Address{Host: dialled(ctx).Host, Port: s.options.ThriftPort}
		}
		response.Splits = append(response.Splits, &proto.Split{SplitID: split.ID(encoded, one), Hosts: []*proto.Endpoint{endpoint(one.Host)}})
	}
	return response, nil
}

// GetRows reads a split. A client that does not page gets all of its rows or an error.
func (s *Service) GetRows(ctx context.Context, r *proto.GetRowsRequest) (*proto.GetRowsResponse, error) {
	response, err := s.getRows(ctx, r)
	return response, toStatus(err)
}

func (s *Service) getRows(ctx context.Context, r *proto.GetRowsRequest) (*proto.GetRowsResponse, error) {
	p, one, err := split.ParseID(r.SplitID)
	if err != nil {
		return nil, err
	}
	if err := s.options.Allow(ctx, p.Query.Table); err != nil {
		return nil, err
	}
	// Talaria's Java client cannot send a token, whatever maxBytes it is given.
	if strings.Contains(strings.Join(metadata.ValueFromIncomingContext(ctx, "user-agent"), " "), "grpc-java") {
		r.MaxBytes = 0
	}
	if s.options.Node == nil || s.source.Local.For(one) != nil {
		return s.ownRows(ctx, r)
	}
	if err := s.forwards.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.forwards.Release(1)
	return s.forward(ctx, one.Node, r)
}

func (s *Service) ownRows(ctx context.Context, r *proto.GetRowsRequest) (*proto.GetRowsResponse, error) {
	if err := s.pages.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.pages.Release(1)
	var token []byte
	if len(r.NextToken) > 0 {
		token = r.NextToken
	}
	reader, err := s.source.Open(ctx, r.SplitID, token, r.Columns, true)
	if err != nil {
		return nil, err
	}
	defer reader.Close()

	paged, overhead := r.MaxBytes > 0, 1024+blockOverhead*len(r.Columns)
	room := s.options.MaxBytes - overhead
	limits := split.Limits{Widths: &protoWidths, Enough: math.MaxInt, Bytes: room, RowBytes: room, Rows: math.MaxInt32}
	if paged {
		limits.Bytes = int(min(r.MaxBytes-min(int64(overhead), r.MaxBytes/2), int64(room)))
		limits.Until = time.Now().Add(pageTime)
	}
	page := newProtoPage(reader.Types())
	rows, token, err := reader.Fill(ctx, page, limits)
	if err != nil {
		return nil, err
	}
	if token != nil && !paged {
		return nil, status.Errorf(codes.ResourceExhausted, "the split's rows are over the limit of %d bytes for one reply: ask for "+
			"fewer columns, raise writers.grpc.maxSendMsgSize or, except from Java, set maxBytes and follow nextToken", s.options.MaxBytes)
	}
	return &proto.GetRowsResponse{Columns: page, RowCount: int32(rows), NextToken: token}, nil
}

func toStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	code := status.FromContextError(err).Code()
	switch {
	case errors.Is(err, table.ErrNoTable):
		code = codes.NotFound
	case errors.Is(err, table.ErrUnavailable):
		code = codes.Unavailable
	case errors.Is(err, column.ErrLimit):
		code = codes.ResourceExhausted
	case errors.As(err, new(split.InvalidError)), errors.Is(err, codec.ErrMalformed):
		code = codes.InvalidArgument
	case code == codes.Unknown:
		code = codes.FailedPrecondition
	}
	return status.Error(code, err.Error())
}
