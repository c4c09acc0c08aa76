package iceberg

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"
	"sync/atomic"

	ice "github.com/apache/iceberg-go"
	icecatalog "github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"

	"github.com/hotfootdb/hotfoot/config"
	"github.com/hotfootdb/hotfoot/internal/bucket"
)

// errConflict means that another commit came first, and this one changed nothing.
var errConflict = errors.New("another commit came first")

// metadata is one version of a table's metadata, and the URI of its file.
type metadata struct {
	table.Metadata
	uri string
}

// catalog says which metadata is a table's current one. After an error other than errConflict, a change may or may not have been made.
type catalog interface {
	// load returns known if that is still current, and may return ErrNoTable.
	load(ctx context.Context, known metadata) (metadata, error)
	create(ctx context.Context, schema *ice.Schema, properties ice.Properties) error
	// commit applies updates if base is current.
	commit(ctx context.Context, base metadata, updates []table.Update) (metadata, error)
}

// pointer is a catalog that needs no server: a small file beside the metadata names the current version, and
// is swapped on condition. It is where, and in the form, that readers with no catalog look for a hint.
type pointer struct {
	store    *warehouse
	location string
}

const (
	metadataSuffix = ".metadata.json"
	// keptMetadata is how many earlier metadata files a table's log lists.
	keptMetadata = "10"
)

func (p *pointer) uri() string { return p.location + "/metadata/version-hint.text" }

func hint(uri string) []byte { return []byte(strings.TrimSuffix(path.Base(uri), metadataSuffix)) }

func (p *pointer) load(ctx context.Context, known metadata) (metadata, error) {
	name, err := p.store.get(ctx, p.uri())
	if errors.Is(err, bucket.ErrNotFound) {
		return metadata{}, fmt.Errorf("%w in %s", ErrNoTable, p.store.root)
	} else if err != nil {
		return metadata{}, err
	}
	meta := metadata{uri: p.location + "/metadata/" + string(name) + metadataSuffix}
	if meta.uri == known.uri {
		return known, nil
	}
	data, err := p.store.get(ctx, meta.uri)
	if err == nil {
		meta.Metadata, err = table.ParseMetadataBytes(data)
	}
	if err == nil && meta.Location() != p.location {
		err = fmt.Errorf("its files are in %s and not in %s; every node must have the warehouse at the place where it was made", meta.Location(), p.location)
	}
	return meta, err
}

func (p *pointer) create(ctx context.Context, schema *ice.Schema, properties ice.Properties) error {
	properties[table.MetadataPreviousVersionsMaxKey] = keptMetadata
	first, err := table.NewMetadata(schema, ice.UnpartitionedSpec, table.UnsortedSortOrder, p.location, properties)
	if err == nil {
		_, err = p.publish(ctx, nil, first)
	}
	return err
}

func (p *pointer) commit(ctx context.Context, base metadata, updates []table.Update) (metadata, error) {
	next, err := table.UpdateTableMetadata(base.Metadata, append(updates, table.NewRemoveSchemasUpdate(unusedSchemas(base))), base.uri)
	if err != nil {
		return metadata{}, err
	}
	return p.publish(ctx, hint(base.uri), next)
}

// unusedSchemas returns those that no snapshot has. With them, the metadata of a table that gains columns one at a time would grow with their square.
func unusedSchemas(meta table.Metadata) (ids []int) {
	schemas := meta.Schemas()
	if len(schemas) == 1 {
		return nil
	}
	used := map[int]bool{meta.CurrentSchema().ID: true}
	for _, s := range meta.Snapshots() {
		if s.SchemaID != nil {
			used[*s.SchemaID] = true
		}
	}
	for _, schema := range schemas {
		if !used[schema.ID] {
			ids = append(ids, schema.ID)
		}
	}
	return ids
}

func (p *pointer) publish(ctx context.Context, old []byte, next table.Metadata) (metadata, error) {
	meta := metadata{next, fmt.Sprintf("%s/metadata/%05d-%s%s", p.location, next.LastSequenceNumber(), newName(next.TableUUID().String()), metadataSuffix)}
	data, err := json.Marshal(next)
	if err == nil {
		err = p.store.create(ctx, meta.uri, data)
	}
	if err == nil {
		err = p.store.swap(ctx, p.uri(), old, hint(meta.uri))
	}
	if errors.Is(err, bucket.ErrChanged) {
		err = errConflict
	}
	return meta, err
}

// remote is another program's REST catalog.
type remote struct {
	url      string
	options  []rest.Option
	name     table.Identifier
	location string // that a new table asks for, if any
	client   atomic.Pointer[rest.Catalog]
}

func newRemote(c *config.IcebergCatalog, name table.Identifier, location string) (*remote, error) {
	r := &remote{url: c.URL, name: name, location: location, options: []rest.Option{
		rest.WithWarehouseLocation(c.Warehouse), rest.WithOAuthToken(c.Token.Reveal()), rest.WithCredential(c.Credential.Reveal()), rest.WithScope(c.Scope),
	}}
	if c.TokenURL != "" {
		u, _ := url.Parse(c.TokenURL) // the config has checked it
		r.options = append(r.options, rest.WithAuthURI(u))
	}
	if c.TLS != nil {
		tls, err := c.TLS.Config()
		if err != nil {
			return nil, err
		}
		r.options = append(r.options, rest.WithTLSConfig(tls))
	}
	return r, nil
}

func (r *remote) connect(ctx context.Context) (*rest.Catalog, error) {
	if client := r.client.Load(); client != nil {
		return client, nil
	}
	client, err := rest.NewCatalog(ctx, "hotfoot", r.url, r.options...)
	if err != nil {
		return nil, fmt.Errorf("the catalog at %s: %w", r.url, err)
	}
	r.client.Store(client)
	return client, nil
}

func (r *remote) load(ctx context.Context, known metadata) (metadata, error) {
	client, err := r.connect(ctx)
	if err != nil {
		return metadata{}, err
	}
	switch t, err := client.LoadTable(ctx, r.name); {
	case errors.Is(err, icecatalog.ErrNoSuchTable):
		return metadata{}, fmt.Errorf("%w in the catalog at %s", ErrNoTable, r.url)
	case err != nil:
		return metadata{}, err
	case known.Metadata != nil && t.MetadataLocation() == known.uri && t.Metadata().TableUUID() == known.TableUUID():
		return known, nil
	default:
		return metadata{t.Metadata(), t.MetadataLocation()}, nil
	}
}

func (r *remote) create(ctx context.Context, schema *ice.Schema, properties ice.Properties) error {
	client, err := r.connect(ctx)
	if err != nil {
		return err
	}
	// The namespace may exist, and these credentials may have no right to make one. Only the table's fate matters.
	namespace := client.CreateNamespace(ctx, r.name[:1], nil)
	properties[table.MetadataDeleteAfterCommitEnabledKey] = "true" // the catalog writes those files, so upkeep leaves them alone
	_, err = client.CreateTable(ctx, r.name, schema, icecatalog.WithLocation(r.location), icecatalog.WithProperties(properties))
	switch {
	case errors.Is(err, icecatalog.ErrTableAlreadyExists):
		return errConflict
	case errors.Is(err, icecatalog.ErrNoSuchNamespace):
		return errors.Join(err, namespace)
	}
	return err
}

func (r *remote) commit(ctx context.Context, base metadata, updates []table.Update) (meta metadata, _ error) {
	client, err := r.connect(ctx)
	if err != nil {
		return meta, err
	}
	var snapshot *int64
	if s := base.CurrentSnapshot(); s != nil {
		snapshot = &s.SnapshotID
	}
	meta.Metadata, meta.uri, err = client.CommitTable(ctx, r.name, []table.Requirement{
		table.AssertTableUUID(base.TableUUID()), table.AssertRefSnapshotID(table.MainBranch, snapshot),
		// Other engines change these without a snapshot.
		table.AssertCurrentSchemaID(base.CurrentSchema().ID), table.AssertLastAssignedFieldID(base.LastColumnID()), table.AssertDefaultSpecID(base.DefaultPartitionSpec()),
	}, updates)
	if errors.Is(err, rest.ErrCommitFailed) {
		err = fmt.Errorf("%w: %w", errConflict, err)
	}
	return meta, err
}
