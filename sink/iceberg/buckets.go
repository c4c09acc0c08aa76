package iceberg

import (
	"fmt"

	ice "github.com/apache/iceberg-go"

	"github.com/hotfootdb/hotfoot/column"
)

// InBuckets returns a test that is false of a file whose partition is a bucket of a field that none of some values falls
// in. It returns nil if the field has no buckets. Any other kind of partition tells no more than the file's statistics.
func (v *Version) InBuckets(id int, values []column.Scalar) func(*File) bool {
	of, wanted := &column.Vector{Type: v.field(id).Type}, map[int]map[string]bool{}
	for _, x := range values {
		switch of.Type {
		case column.String:
			of.AppendBytes(x.Bytes)
		case column.Int64:
			of.AppendInt(x.Int)
		default:
			return nil
		}
	}
	for _, spec := range v.meta.PartitionSpecs() {
		for _, p := range spec.FieldsBySourceID(id) {
			if _, ok := p.Transform.(ice.BucketTransform); ok {
				wanted[p.FieldID] = map[string]bool{}
				for row := range of.Len() {
					wanted[p.FieldID][fmt.Sprint(partitionValue(p.Transform, of, row))] = true
				}
			}
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	return func(f *File) bool {
		for field, buckets := range wanted {
			if bucket := f.values[field]; bucket != nil && !buckets[fmt.Sprint(bucket)] {
				return false
			}
		}
		return true
	}
}
