package iceberg

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
)

// setting is a client's property. Trino names it in its own way; Spark and pyiceberg take Iceberg's name. Either may be empty.
type setting struct{ trino, iceberg, value string }

// Connect returns the settings with which Trino, Spark and pyiceberg read the table, under a name for the catalog. served is the
// URL of the catalog that Hotfoot serves, and needsToken says whether that asks for one. No secret is among the settings.
func (l *Lake) Connect(name, served string, needsToken bool) string {
	all := l.settings(served, needsToken)
	var text strings.Builder
	fmt.Fprintf(&text, "# Trino: etc/catalog/%s.properties. The table is %[1]s.%s\nconnector.name=iceberg\niceberg.catalog.type=rest\n", name, l.Name())
	for _, s := range all {
		if s.trino != "" {
			fmt.Fprintf(&text, "%s=%s\n", s.trino, s.value)
		}
	}
	prefix := "spark.sql.catalog." + name
	fmt.Fprintf(&text, "\n# Spark: conf/spark-defaults.conf, with Iceberg's runtime and its bundle for your cloud\n%s org.apache.iceberg.spark.SparkCatalog\n%[1]s.type rest\n", prefix)
	var python []string
	for _, s := range all {
		if s.iceberg != "" {
			fmt.Fprintf(&text, "%s.%s %s\n", prefix, s.iceberg, s.value)
			python = append(python, strconv.Quote(s.iceberg)+": "+strconv.Quote(s.value))
		}
	}
	fmt.Fprintf(&text, "\n# pyiceberg\nfrom pyiceberg.catalog import load_catalog\ncatalog = load_catalog(%q, **{\"type\": \"rest\", %s})\ntable = catalog.load_table(%q)\n",
		name, strings.Join(python, ", "), l.Name())
	return text.String()
}

func (l *Lake) settings(served string, needsToken bool) (all []setting) {
	const rest = "iceberg.rest-catalog."
	add := func(when bool, more ...setting) {
		if when {
			all = append(all, more...)
		}
	}
	needsCredential := false
	if c := l.Catalog; c != nil {
		served, needsToken, needsCredential = c.URL, c.Token != "", c.Credential != ""
		add(c.Warehouse != "", setting{rest + "warehouse", "warehouse", c.Warehouse})
		add(c.TokenURL != "", setting{rest + "oauth2.server-uri", "oauth2-server-uri", c.TokenURL})
		add(c.Scope != "", setting{rest + "oauth2.scope", "scope", c.Scope})
	}
	add(true, setting{rest + "uri", "uri", served})
	add(needsToken || needsCredential, setting{rest + "security", "", "OAUTH2"})
	add(needsToken, setting{rest + "oauth2.token", "token", "YOUR_TOKEN"})
	add(needsCredential, setting{rest + "oauth2.credential", "credential", "YOUR_CLIENT_ID:YOUR_SECRET"})

	location := l.store.root
	if v := l.Last(); v != nil {
		location = v.meta.Location()
	}
	switch scheme, _, _ := strings.Cut(location, ":"); scheme {
	case "file":
		add(true, setting{"fs.hadoop.enabled", "", "true"})
	case "gs":
		add(true, setting{"fs.native-gcs.enabled", "", "true"})
	case "abfss", "abfs", "wasbs":
		add(true, setting{"fs.native-azure.enabled", "", "true"})
	default:
		add(true, setting{"fs.native-s3.enabled", "", "true"})
		if region := cmp.Or(l.Region, "us-east-1"); l.Region != "" || l.Endpoint != "" {
			add(true, setting{"s3.region", "client.region", region})
		}
		add(l.Endpoint != "", setting{"s3.endpoint", "s3.endpoint", l.Endpoint}, setting{"s3.path-style-access", "s3.path-style-access", "true"})
	}
	return all
}
