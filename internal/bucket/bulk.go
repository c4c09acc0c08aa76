package bucket

import (
	"context"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"
)

// Put writes an object in one request, with no condition and no costly hash. It is for a key that is never given other bytes.
func (b *Bucket) Put(ctx context.Context, key string, body io.ReaderAt, size int64) error {
	return b.store.write(ctx, b.prefix+key, Content{Body: body, Size: size}, condition{plain: true})
}

// Open returns the current bytes of an object that Hotfoot wrote, in one request.
func (b *Bucket) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	body, _, err := b.store.read(ctx, Object{Key: b.prefix + key}, 0, 0)
	return body, err
}

// DeleteBatch is how many objects S3 deletes in one request. The other services take a request for each.
const DeleteBatch = 1000

// DeleteAll removes those of some objects that exist.
func (b *Bucket) DeleteAll(ctx context.Context, keys []string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	if s, ok := b.store.(s3Store); ok {
		for batch := range slices.Chunk(keys, DeleteBatch) {
			group.Go(func() error { return s.removeAll(ctx, b.prefix, batch) })
		}
	} else {
		for _, key := range keys {
			group.Go(func() error { return b.Delete(ctx, key) })
		}
	}
	return group.Wait()
}

func (s s3Store) removeAll(ctx context.Context, prefix string, keys []string) error {
	objects := make([]types.ObjectIdentifier, len(keys))
	for i, key := range keys {
		objects[i].Key = new(prefix + key)
	}
	done, err := s3Call(ctx, s, (*s3.Client).DeleteObjects, &s3.DeleteObjectsInput{Bucket: &s.bucket, Delete: &types.Delete{Objects: objects, Quiet: new(true)}},
		s3.WithAPIOptions(smithyhttp.AddContentChecksumMiddleware)) // Content-MD5, without which MinIO refuses it
	if err == nil && len(done.Errors) > 0 {
		return fmt.Errorf("deleting %s: %s", valueOf(done.Errors[0].Key), valueOf(done.Errors[0].Code))
	}
	return err
}

// putPlain has a CRC-32C guard the bytes. MD5, or a signature's SHA-256, would each cost about as much as storing the rows does.
func (s s3Store) putPlain(ctx context.Context, put *s3.PutObjectInput, c Content) error {
	sum, err := crc32c(c)
	if err != nil {
		return err
	}
	put.ChecksumCRC32C = new(base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, sum)))
	return s.put(ctx, put, c, s3.WithAPIOptions(v4.SwapComputePayloadSHA256ForUnsignedPayloadMiddleware), func(o *s3.Options) {
		o.Retryer, o.ContinueHeaderThresholdBytes = aws.NopRetryer{}, -1 // the caller retries; Expect costs a round trip
	})
}

func crc32c(c Content) (uint32, error) {
	crc := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	_, err := io.CopyBuffer(crc, c.Reader(), make([]byte, min(c.Size+1, 64<<10)))
	return crc.Sum32(), err
}
