package config

import (
	"cmp"
	"reflect"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// The encoders of a file sink. A row sink's is always JSON.
const (
	ORC     = "orc"
	Parquet = "parquet"
	JSON    = "json"
)

// Compact is a table's periodic delivery. It has no sinks if the key is absent.
type Compact struct {
	Interval time.Duration `yaml:"interval"` // the time between deliveries
	NameFunc Script        `yaml:"nameFunc"` // names the file that a row goes to
	Encoder  string        `yaml:"encoder"`  // for each sink that gives none of its own
	Filter   Script        `yaml:"filter"`   // for each sink that gives none of its own
	Sinks    Sinks         `yaml:"sinks"`    // where the rows go; a sink may also stand directly under `compact`
}

// Sinks is a list in which an item that was written with several kinds has become several.
type Sinks []Sink

// Sink is one destination. Exactly one of its pointers is set.
type Sink struct {
	Name    string `yaml:"name"`    // the name of the sink's cursor, distinct within its table; default: its kind and destination
	Encoder string `yaml:"encoder"` // the format of its files: `orc`, `parquet` or `json`
	Filter  Script `yaml:"filter"`  // says which rows the sink gets

	File     *FileSink     `kind:"file"`
	S3       *S3Sink       `kind:"s3"`
	GCS      *GCSSink      `kind:"gcs"`
	Azure    *AzureSink    `kind:"azure"`
	Iceberg  *IcebergSink  `kind:"iceberg"`
	BigQuery *BigQuerySink `kind:"bigquery"`
	PubSub   *PubSubSink   `kind:"pubsub"`
	Talaria  *TalariaSink  `kind:"talaria"`
	Console  *ConsoleSink  `kind:"console"` // prints rows on the server's standard output; write `console: {}`

	path string // where it was written
}

// destination is what each kind of sink has.
type destination interface {
	// check applies defaults and returns where the rows go, with no secret in it.
	check(at place) string
}

// Kind returns the sink's key: file, s3, gcs, azure, iceberg, bigquery, pubsub, talaria or console.
func (s Sink) Kind() string {
	kind, _ := s.destination()
	return kind
}

// WritesFiles reports whether the sink takes encoded files rather than rows.
func (s Sink) WritesFiles() bool {
	return s.File != nil || s.S3 != nil || s.GCS != nil || s.Azure != nil
}

func (s Sink) destination() (string, destination) {
	for field, value := range reflect.ValueOf(s).Fields() {
		if kind := field.Tag.Get("kind"); kind != "" && !value.IsNil() {
			return kind, value.Interface().(destination)
		}
	}
	return "", nil
}

// keys returns a key for each kind of sink, which adds one to s.
func (s *Sinks) keys() keys {
	kinds := keys{}
	for field := range reflect.TypeFor[Sink]().Fields() {
		if kind := field.Tag.Get("kind"); kind != "" {
			kinds[kind] = func(at place, n *yaml.Node) {
				sink := Sink{path: at.path}
				common, own := reflect.ValueOf(&sink).Elem(), newValue(field.Type.Elem())
				common.FieldByIndex(field.Index).Set(own.Addr())
				at.mapping(n, keysOf(common), keysOf(own))
				*s = append(*s, sink)
			}
		}
	}
	return kinds
}

func (s *Sinks) decode(at place, n *yaml.Node) {
	at.sequence(n, func(at place, item *yaml.Node) {
		if item.Kind == yaml.MappingNode && len(item.Content) == 0 {
			at.fail("names no sink")
		}
		at.mapping(item, s.keys())
	})
}

func (c *Compact) decode(at place, n *yaml.Node) {
	at.mapping(n, keysOf(reflect.ValueOf(c).Elem()), c.Sinks.keys())
}

func (t *Table) checkSinks(table place) {
	c, compact := &t.Compact, table.key("compact")
	fallback(&c.Interval, 30*time.Second)
	compact.key("nameFunc").script(c.NameFunc)
	if compact.given() && len(c.Sinks) == 0 {
		compact.unused("it names no sink")
	}
	paths, lakes := map[string]string{}, map[[3]string]string{}
	check := func(s *Sink) {
		at := place{table.d, s.path}
		s.check(at)
		if other, ok := paths[s.Name]; ok {
			at.fail("%s is also called %q; give one of them a `name`", other, s.Name)
		}
		paths[s.Name] = s.path
		if s.Iceberg != nil { // two would share the table's positions, or its name in the catalog that Hotfoot serves
			c := cmp.Or(s.Iceberg.Catalog, &IcebergCatalog{})
			key := [...]string{strings.TrimSuffix(c.URL, "/"), c.Warehouse, s.Iceberg.Namespace}
			if other, ok := lakes[key]; ok {
				at.fail("%s also makes the Iceberg table %s.%s; give one of them another `namespace`", other, s.Iceberg.Namespace, t.Name)
			}
			lakes[key] = s.path
		}
	}
	for i := range c.Sinks {
		fallback(&c.Sinks[i].Encoder, c.Encoder)
		fallback(&c.Sinks[i].Filter, c.Filter)
		check(&c.Sinks[i])
	}
	for i := range t.Streams {
		check(&t.Streams[i])
	}
}

func (s *Sink) check(at place) {
	name, to := s.destination()
	if where := to.check(at); where != "" {
		name += ":" + where
	}
	fallback(&s.Name, name)
	at.key("filter").script(s.Filter)
	switch encoder := at.key("encoder"); {
	case s.Iceberg != nil:
		s.Encoder = Parquet
	case !s.WritesFiles():
		encoder.oneOf(&s.Encoder, JSON, "block", ORC, Parquet) // Talaria needed one of these, and none changes a row
		s.Encoder = JSON
	case s.Encoder == "block":
		encoder.fail("block is Talaria's internal format; write files as orc, parquet or json")
	default:
		encoder.oneOf(&s.Encoder, ORC, Parquet, JSON)
	}
}
