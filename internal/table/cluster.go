package table

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hotfootdb/hotfoot/internal/cluster"
)

const (
	// QueryWait is how long a query waits for a node, so that a restart goes unnoticed.
	QueryWait = 30 * time.Second
	// thriftWait is one call's share of that. Presto gives up on a call after ten seconds, and
	// both engines make six attempts, with three seconds of pauses, at one that fails as unavailable.
	thriftWait = 4500 * time.Millisecond

	partialSuffix = "_partial"

	// agreeRounds bounds a query's attempts to have the nodes agree on types. Only configs that differ outlast them.
	agreeRounds = 4

	tablesOperation, describeOperation, planOperation = "tables", "describe", "plan"
)

// Cluster is the Catalog of a cluster. It answers for every member in the configured schema, and for those that are up in a second one.
type Cluster struct {
	node    *cluster.Node
	local   *Local
	schemas *Schemas
	schema  string
	seen    *sync.Map     // nodeTable to cluster.Result[Info]
	wait    time.Duration // for a node that is down
}

type nodeTable struct{ node, table string }

// NewCluster returns the catalog, and has the node answer other members from local.
func NewCluster(node *cluster.Node, local *Local, schemas *Schemas) Cluster {
	c := Cluster{node, local, schemas, local.Schemas()[0], &sync.Map{}, QueryWait}
	node.Handle(tablesOperation, func(ctx context.Context, _ []byte) ([]byte, error) {
		return cluster.Encode(local.Tables(ctx, c.schema))
	})
	node.Handle(describeOperation, func(ctx context.Context, table []byte) ([]byte, error) {
		info, err := local.Describe(ctx, c.schema, string(table))
		return cluster.Encode(info, catalogStatus(err))
	})
	node.Handle(planOperation, func(ctx context.Context, body []byte) ([]byte, error) {
		var q Query
		if err := q.UnmarshalBinary(body); err != nil {
			return nil, err
		}
		splits, err := local.Plan(ctx, c.schema, q)
		return cluster.Encode(splits, catalogStatus(err))
	})
	node.Handle(pageOperation, servePages(local))
	node.Handle(tailOperation, serveTails(local))
	return c
}

// ForThrift returns the catalog for Trino and Presto, which do most of the waiting for a node themselves.
func (c Cluster) ForThrift() Cluster {
	c.wait = thriftWait
	return c
}

// catalogStatus gives an error the code by which askNodes tells its kind.
func catalogStatus(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrNoTable):
		return status.Error(codes.NotFound, err.Error())
	case errors.Is(err, ErrUnavailable), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return status.Error(codes.Unavailable, err.Error())
	}
	return errors.New(err.Error()) // whatever code it wraps is not meant for askNodes
}

// retryable is an error on which an engine tries again.
type retryable string

func (p retryable) Error() string      { return string(p) }
func (retryable) Is(target error) bool { return target == ErrUnavailable }

// askNodes runs an operation on the members that a schema covers, and returns the answers of those that have the table.
func askNodes[Out any](ctx context.Context, c Cluster, schema, operation string, body []byte) (found []cluster.Result[Out], err error) {
	var answers []cluster.Answer
	if schema != c.schema {
		answers, err = c.node.Some(ctx, operation, body)
	} else {
		answers, err = c.node.All(ctx, c.wait, operation, body)
	}
	if err != nil {
		return nil, c.explain(err)
	}
	for _, a := range cluster.Decode[Out](answers) {
		switch s := status.Convert(a.Err); s.Code() {
		case codes.OK:
			found = append(found, a)
		case codes.NotFound:
		case codes.Unavailable:
			return nil, retryable(s.Message())
		default:
			return nil, errors.New(s.Message())
		}
	}
	return found, nil
}

func (c Cluster) explain(err error) error {
	if c.node.Serving() != nil {
		return retryable(err.Error())
	}
	return retryable(fmt.Sprintf("%v. The schema %s answers from the nodes that are up", err, c.schema+partialSuffix))
}

// Schemas implements Catalog.
func (c Cluster) Schemas() []string { return []string{c.schema, c.schema + partialSuffix} }

// Nodes implements Catalog.
func (c Cluster) Nodes() (nodes []Address) {
	for _, m := range c.node.Statuses() {
		if m.State != cluster.Left && m.Owner == "" {
			host, port, _ := net.SplitHostPort(m.Address) // its config has checked it
			number, _ := strconv.Atoi(port)
			nodes = append(nodes, Address{Host: host, Port: number})
		}
	}
	return nodes
}

// Tables implements Catalog. It waits for no node, so that tools can find `nodes` when they most need it.
func (c Cluster) Tables(ctx context.Context, _ string) (names []string, err error) {
	answers, err := askNodes[[]string](ctx, c, c.schema+partialSuffix, tablesOperation, nil)
	for _, a := range answers {
		names = append(names, a.Value...)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// shared reports whether this node sees all of a table's rows, and so need ask no other.
func (c Cluster) shared(ctx context.Context, table string) bool {
	info, err := c.local.Describe(ctx, c.schema, table)
	return err == nil && info.Shared && c.node.Serving() == nil
}

// Describe implements Catalog.
func (c Cluster) Describe(ctx context.Context, schema, table string) (Info, error) {
	info, err := c.describe(ctx, schema, table)
	// A column that becomes a sibling can meet another of that name, so it may take a few rounds.
	for rounds := 0; err == nil && len(info.Conflicts) > 0 && rounds < agreeRounds && c.schemas.Agree(ctx, table) == nil; rounds++ {
		info, err = c.describe(ctx, schema, table)
	}
	return info, err
}

func (c Cluster) describe(ctx context.Context, schema, table string) (Info, error) {
	if c.shared(ctx, table) {
		return c.local.Describe(ctx, schema, table)
	}
	answers, err := askNodes[Info](ctx, c, schema, describeOperation, []byte(table))
	if err != nil {
		return Info{}, err
	}
	if answers = c.withAbsent(table, answers); len(answers) == 0 {
		return Info{}, fmt.Errorf("%w: %.100q", ErrNoTable, table)
	}
	return unite(answers), nil
}

// withAbsent adds what the members that are down last said of a table. An engine keeps a table's columns
// for minutes, and would fail in the partial schema, just when that is needed, if they shrank or narrowed.
func (c Cluster) withAbsent(table string, answers []cluster.Result[Info]) (all []cluster.Result[Info]) {
	for _, a := range answers {
		c.seen.Store(nodeTable{a.Node.ID, table}, a)
	}
	for _, m := range c.node.Statuses() {
		answered := slices.ContainsFunc(answers, func(a cluster.Result[Info]) bool { return a.Node.ID == m.ID })
		if last, ok := c.seen.Load(nodeTable{m.ID, table}); ok && (answered || !m.Up) {
			all = append(all, last.(cluster.Result[Info]))
		}
	}
	return all
}

// Plan implements Catalog. A split names its owner as its only host, so if that dies the engine fails the query.
func (c Cluster) Plan(ctx context.Context, schema string, q Query) (all []Split, err error) {
	if c.shared(ctx, q.Table) {
		return c.local.Plan(ctx, schema, q)
	}
	body, err := q.MarshalBinary()
	if err != nil {
		return nil, err
	}
	answers, err := askNodes[[]Split](ctx, c, schema, planOperation, body)
	if err != nil {
		return nil, err
	} else if len(answers) == 0 && schema == c.schema {
		return nil, fmt.Errorf("%w: %.100q", ErrNoTable, q.Table)
	}
	planned := false // a shared table that only other nodes have yet
	for _, a := range answers {
		shared := len(a.Value) > 0 && a.Value[0].Node == ""
		if shared && planned {
			continue
		}
		planned = planned || shared
		for _, split := range a.Value {
			split.Node, split.Host = a.Node.ID, Address{Host: a.Node.Host(), Port: a.Node.ThriftPort}
			all = append(all, split)
		}
	}
	return all, nil
}
