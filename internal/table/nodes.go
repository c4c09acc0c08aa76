package table

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/cluster"
)

// Nodes returns the table that lists a cluster's nodes.
func Nodes(node *cluster.Node) Table {
	return Listed(Info{Name: config.NodesTable, Columns: nodesSchema, Shared: true},
		func(context.Context, column.Filter) (*column.Batch, error) {
			return nodesBatch(node.Statuses(), time.Now()), nil
		})
}

// nodesSchema has Talaria's six columns and then Hotfoot's.
var nodesSchema = column.Schema{
	{Name: "address", Type: column.String}, {Name: "public", Type: column.String}, {Name: "private", Type: column.String},
	{Name: "peers", Type: column.String}, {Name: "uptime", Type: column.String}, {Name: "started", Type: column.Int64},
	{Name: "id", Type: column.String}, {Name: "state", Type: column.String}, {Name: "up", Type: column.Bool}, {Name: "version", Type: column.String},
	{Name: "logs", Type: column.String},
}

func nodesBatch(nodes []cluster.Status, now time.Time) *column.Batch {
	var addresses []string
	logs := map[string][]string{}
	for _, m := range nodes {
		logs[cmp.Or(m.Owner, m.ID)] = append(logs[cmp.Or(m.Owner, m.ID)], m.ID)
	}
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(m cluster.Status) bool { return m.Owner != "" })
	for _, m := range nodes {
		addresses = append(addresses, m.Address)
	}
	b, peers := column.NewBatch(nodesSchema), jsonList(addresses...)
	for _, m := range nodes {
		host, _, _ := net.SplitHostPort(m.Address) // its config has checked it
		public, private := jsonList(), jsonList(host)
		if ip, err := netip.ParseAddr(host); err == nil && ip.IsGlobalUnicast() && !ip.IsPrivate() {
			public, private = private, public
		}
		var uptime any
		if m.Up {
			uptime = inWords(now.Sub(m.Started))
		}
		for i, value := range []any{m.Address, public, private, peers, uptime, m.Started.Unix(), m.ID, string(m.State), m.Up, m.Version, jsonList(logs[m.ID]...)} {
			b.Columns[i].AppendValue(value)
		}
		b.Rows++
	}
	return b
}

func jsonList(items ...string) string {
	text, _ := json.Marshal(append([]string{}, items...)) // strings cannot fail
	return string(text)
}

// inWords returns a duration such as "1 day 2 hours 5 seconds".
func inWords(d time.Duration) string {
	var words []string
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		name := []string{"day", "hour", "minute", "second"}[i]
		if n := int64(d / unit); n == 1 {
			words = append(words, "1 "+name)
		} else if n > 1 {
			words = append(words, fmt.Sprintf("%d %ss", n, name))
		}
		d %= unit
	}
	return cmp.Or(strings.Join(words, " "), "0 seconds")
}
