package config

import (
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/hotfootdb/hotfoot/column"
	"github.com/hotfootdb/hotfoot/internal/bucket"
)

// IcebergSink is an Iceberg table, which has the name of the table that feeds it.
type IcebergSink struct {
	Warehouse      string          `yaml:"warehouse"`   // a folder, or an `s3://`, `gs://` or `az://` URI, that every node shares; optional with `catalog`
	Namespace      string          `yaml:"namespace"`   // the table's schema in the catalog
	PartitionBy    []string        `yaml:"partitionBy"` // columns, or `year(c)`, `month(c)`, `day(c)`, `hour(c)`, `bucket(c, N)` or `truncate(c, N)`; default: the day of `sortBy`
	Retention      time.Duration   `yaml:"retention"`   // how long the lake keeps a row, from the time in its `sortBy`; default: for ever
	NoUpkeep       bool            `yaml:"noUpkeep"`    // leaves merging files, expiring snapshots and removing unused files to another program
	Catalog        *IcebergCatalog `yaml:"catalog"`
	Region         string          `yaml:"region"`         // in S3: the bucket's region
	Endpoint       string          `yaml:"endpoint"`       // in S3: the URL of another service, such as MinIO
	AccessKey      Secret          `yaml:"accessKey"`      // in S3: the access key's id; default: the AWS chain
	SecretKey      Secret          `yaml:"secretKey"`      // its secret; give both or neither
	SSE            string          `yaml:"sse"`            // in S3: the server-side encryption to ask for
	KMSKeyID       string          `yaml:"kmsKeyId"`       // the key for `sse: aws:kms`; default: the bucket's own
	BlobServiceURL string          `yaml:"blobServiceURL"` // in Azure: a URL with `%s` for the account; default: the public cloud's
}

// IcebergCatalog is another program's REST catalog.
type IcebergCatalog struct {
	URL        string     `yaml:"url"`        // a REST catalog to commit to, without `/v1`; default: the one that Hotfoot serves
	Warehouse  string     `yaml:"warehouse"`  // the catalog's name for the warehouse, if it asks for one
	Token      Secret     `yaml:"token"`      // sent as a bearer token
	Credential Secret     `yaml:"credential"` // `CLIENT_ID:SECRET`, for OAuth 2 in place of `token`
	TokenURL   string     `yaml:"tokenURL"`   // where `credential` gets tokens; default: the catalog's `/v1/oauth/tokens`
	Scope      string     `yaml:"scope"`      // the scope that `credential` asks for; default: `catalog`
	TLS        *ClientTLS `yaml:"tls"`
}

// Partition is an item of partitionBy.
type Partition struct {
	Column    string
	Transform string // as Iceberg's metadata writes it, such as identity, day or bucket[16]
}

var partitionPattern = regexp.MustCompile(`^(?:(year|month|day|hour)\(\s*(.+?)\s*\)|(bucket|truncate)\(\s*(.+?)\s*,\s*([1-9]\d{0,8})\s*\)|([^()]+))$`)

func parsePartition(text string) (p Partition, ok bool) {
	switch m := partitionPattern.FindStringSubmatch(strings.TrimSpace(text)); {
	case m == nil:
		return p, false
	case m[1] != "":
		return Partition{m[2], m[1]}, true
	case m[3] != "":
		return Partition{m[4], m[3] + "[" + m[5] + "]"}, true
	default:
		return Partition{m[6], "identity"}, true
	}
}

// Partitions returns how the lake of a table with that sort key is partitioned.
func (s *IcebergSink) Partitions(sortBy string) (all []Partition) {
	if s.PartitionBy == nil {
		return []Partition{{sortBy, "day"}}
	}
	for _, text := range s.PartitionBy {
		p, _ := parsePartition(text) // check has reported the error
		all = append(all, p)
	}
	return all
}

const defaultNamespace = "data"

func (s *IcebergSink) check(at place) string {
	where := s.checkKeys(at)
	if s.Namespace != defaultNamespace {
		where = path.Join(where, s.Namespace)
	}
	return where
}

func (s *IcebergSink) checkKeys(at place) string {
	if fallback(&s.Namespace, defaultNamespace); !column.IsSQLName(s.Namespace) {
		at.key("namespace").fail("must match [a-z][a-z0-9_]*")
	}
	if s.PartitionBy == nil && at.key("partitionBy").given() {
		s.PartitionBy = []string{}
	}
	seen := map[string]bool{}
	for i, text := range s.PartitionBy {
		p, ok := parsePartition(text)
		if name := column.Fold(p.Column); !ok {
			at.key("partitionBy").index(i).fail("want a column, or one such as day(time) or `bucket(user, 16)`, in quotes")
		} else if seen[name] {
			at.key("partitionBy").index(i).fail("%q is listed twice", p.Column)
		} else {
			seen[name] = true
		}
	}
	if s.Retention > 0 && s.NoUpkeep {
		at.key("retention").fail("is a part of upkeep, which noUpkeep turns off")
	}
	s3 := S3Sink{Bucket: "-", Endpoint: s.Endpoint, AccessKey: s.AccessKey, SecretKey: s.SecretKey, SSE: s.SSE, KMSKeyID: s.KMSKeyID}
	s3.check(at)
	s.Endpoint = s3.Endpoint
	if s.BlobServiceURL != "" {
		at.key("blobServiceURL").httpURL(strings.ReplaceAll(s.BlobServiceURL, "%s", "account"))
	}
	if s.Catalog != nil {
		if where := s.Catalog.check(at.key("catalog")); s.Warehouse == "" {
			return where
		}
	}
	at.key("warehouse").require(s.Warehouse)
	switch where, err := bucket.Parse(s.Warehouse); {
	case s.Warehouse == "":
	case err != nil:
		at.key("warehouse").fail("%v", err)
	case where.SAS != "":
		at.key("warehouse").fail("may not hold a signature; credentials come from the environment")
	case where.Scheme == bucket.File:
		return filepath.ToSlash(filepath.Clean(where.Key))
	default:
		return path.Join(where.Bucket, at.key("warehouse").prefix(&where.Key))
	}
	return ""
}

func (c *IcebergCatalog) check(at place) string {
	at.key("url").httpURL(c.URL)
	if c.TokenURL != "" {
		at.key("tokenURL").httpURL(c.TokenURL)
	}
	if c.Token != "" && c.Credential != "" {
		at.fail("give token or credential, not both")
	}
	c.TLS.check(at.key("tls"))
	u, err := url.Parse(c.URL)
	if err != nil {
		return ""
	} else if u.User != nil {
		at.key("url").fail("may not hold a user or password; give `token` or `credential`")
	}
	return path.Join(u.Host, u.Path, c.Warehouse)
}

// HistorySink returns the sink that a table's history is read from: its first Iceberg sink with no filter.
func (t *Table) HistorySink() (Sink, bool) {
	for _, s := range t.Sinks() {
		if s.Iceberg != nil && s.Filter == "" {
			return s, true
		}
	}
	return Sink{}, false
}
