package compact

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hotfootdb/hotfoot/internal/bucket"
	"github.com/hotfootdb/hotfoot/sink"
)

// checkFolder keeps a log that moves between nodes to one folder. A path may be another folder on each, where
// a half-sent round would arrive again and the rest of the lake would be missing. So the log leaves an empty file
// in the folder, says so in its plans, and from then on waits wherever that file is not to be seen.
func (d *Delivery) checkFolder(ctx context.Context) error {
	placer, ok := d.sink.Store.(sink.Placer)
	if !ok || d.folderSeen || d.store.Head().ID == "" {
		return nil
	}
	dir, ok := strings.CutPrefix(placer.Locations()[0].URI, "file://")
	if !ok {
		return nil
	}
	ctx, done := d.call(ctx, baseTimeout)
	defer done()
	name := "_hotfoot/log-" + d.store.ID()
	var err error
	if !d.folderMarked {
		err = d.sink.Store.Put(ctx, sink.File{Name: name, Content: bucket.Bytes(nil)})
		d.folderMarked, d.unsaved = err == nil, d.unsaved || err == nil && len(d.plan.Parts) > 0
	} else if _, err = d.sink.Store.Get(ctx, name); errors.Is(err, bucket.ErrNotFound) {
		return fmt.Errorf("%[1]s on this node is not the folder to which the log has delivered so far: mount that one here; "+
			"or, to go on in this one, make the empty file %[1]s/%[2]s", dir, name)
	}
	d.folderSeen = err == nil
	return err
}
