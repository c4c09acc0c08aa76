package compact

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/hotfootdb/hotfoot/storage"
	"github.com/hotfootdb/hotfoot/storage/vfs"
)

// pageParts bounds a plan, which is saved often, and the files that a restart has to ask the store about again.
const pageParts = 256

// outbox writes a round's parts end to end into one local file, so that a round
// costs one open file and one sync however many parts it has.
type outbox struct {
	file  vfs.File
	buf   *bufio.Writer
	hash  hash.Hash
	start int64 // of the part being written
	size  int64
	parts []part
}

func newOutbox(file vfs.File) *outbox {
	return &outbox{file: file, buf: bufio.NewWriterSize(file, 64<<10), hash: sha256.New()}
}

func (o *outbox) Write(p []byte) (int, error) {
	o.hash.Write(p)
	o.size += int64(len(p))
	return o.buf.Write(p)
}

// end makes p of all that has been written since the last part.
func (o *outbox) end(p part) {
	p.Offset, p.Size, p.SHA256 = o.start, o.size-o.start, hex.EncodeToString(o.hash.Sum(nil))
	o.parts, o.start = append(o.parts, p), o.size
	o.hash.Reset()
}

// page appends the list of parts in pages of pageParts, each of which names the next, and returns the first.
func (o *outbox) page() (first plan, _ error) {
	for _, parts := range slices.Backward(slices.Collect(slices.Chunk(o.parts, pageParts))) {
		if first.Parts != nil {
			if err := json.NewEncoder(o).Encode(first); err != nil {
				return first, err
			}
			o.end(part{})
			first.More = new(o.parts[len(o.parts)-1])
		}
		first.Parts = slices.Clone(parts)
	}
	return first, nil
}

func (d *Delivery) readPage(name string, page part) (parts []part, more *part, err error) {
	outbox, err := d.fs.Open(d.path(name))
	if err != nil {
		return nil, nil, d.unreadable(name, err)
	}
	defer outbox.Close()
	var p plan
	if err = page.verify(outbox); err == nil {
		err = json.NewDecoder(page.body(outbox)).Decode(&p)
	}
	if err != nil {
		return nil, nil, d.unreadable(name, err)
	}
	return p.Parts, p.More, nil
}

func (d *Delivery) unreadable(name string, err error) error {
	return fmt.Errorf("staged file %s: %w; `hotfoot cursor rewind --to %d` stages its rows again, and may repeat some",
		d.path(name), err, d.cursor.Position())
}

func (o *outbox) sync() error {
	if err := o.buf.Flush(); err != nil {
		return err
	}
	return o.file.Sync()
}

func (p part) body(outbox io.ReaderAt) *io.SectionReader {
	return io.NewSectionReader(outbox, p.Offset, p.Size)
}

// verify keeps bytes that were damaged while they waited from reaching the sink.
func (p part) verify(outbox io.ReaderAt) error {
	hash := sha256.New()
	if _, err := io.Copy(hash, p.body(outbox)); err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != p.SHA256 {
		return fmt.Errorf("the %d bytes at offset %d are damaged", p.Size, p.Offset)
	}
	return nil
}

func (d *Delivery) path(name string) string { return filepath.Join(d.dir, name) }

// discard removes a file that no plan names. If that fails, the next start-up sweeps it.
func (d *Delivery) discard(name string) {
	if err := d.fs.Remove(d.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		d.log.Warn("cannot remove a staged file", "error", err)
	}
}

// Sweep removes the staged files that no cursor's plan names: those that a crash left, and those
// of dropped cursors and tables. No delivery may be running.
func Sweep(store *storage.Store) error {
	files, root := store.FS(), filepath.Join(store.Dir(), storage.OutboxDir)
	tables, err := files.List(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, table := range tables {
		planned := plannedOutboxes(store.Stored(table))
		names, _ := files.List(filepath.Join(root, table)) // what is no folder is not ours
		for _, name := range names {
			if !planned[name] {
				err = errors.Join(err, files.Remove(filepath.Join(root, table, name)))
			}
		}
	}
	return err
}

func plannedOutboxes(table *storage.Table) map[string]bool {
	if table == nil {
		return nil
	}
	planned := map[string]bool{}
	for _, c := range table.Cursors() {
		if p, err := decodePlan(table.Cursor(c.Name).State()); err == nil { // else the cursor is not a sink's
			if planned[p.Outbox] = true; p.Pending != nil {
				planned[p.Pending.Plan.Outbox] = true
			}
		}
	}
	return planned
}
