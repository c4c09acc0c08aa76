package bucket

import (
	"cmp"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

const (
	// partSize is above S3's least of 5 MiB, and its 10,000 parts of this size hold far more than any file of ours.
	partSize = 8 << 20
	// abortTimeout is short because a shutdown waits for it.
	abortTimeout = 2 * time.Second
	// kmsKeyLife is how soon a change of a bucket's key is noticed.
	kmsKeyLife = 5 * time.Minute
)

func (s s3Store) write(ctx context.Context, key string, c Content, when condition) error {
	put := &s3.PutObjectInput{Bucket: &s.bucket, Key: &key, IfMatch: optional(when.tag), ServerSideEncryption: types.ServerSideEncryption(s.S3.SSE)}
	if when.absent {
		put.IfNoneMatch = new("*")
	}
	var err error
	if put.SSEKMSKeyId, err = s.kmsKey(ctx, key); err != nil {
		return err
	}
	if when.plain {
		return s.putPlain(ctx, put, c)
	} else if c.Size > partSize && when.tag == "" {
		return s.putParts(ctx, put, c)
	}
	if put.ContentMD5, err = contentMD5(c.Reader()); err != nil {
		return err
	}
	return s.put(ctx, put, c, func(o *s3.Options) {
		if when.once {
			o.Retryer = aws.NopRetryer{}
		}
	})
}

func (s s3Store) put(ctx context.Context, put *s3.PutObjectInput, c Content, options ...s3Option) error {
	_, err := s3Call(ctx, s, func(client *s3.Client, ctx context.Context, put *s3.PutObjectInput, options ...s3Option) (*s3.PutObjectOutput, error) {
		put.Body = c.Reader() // anew, in another region
		return client.PutObject(ctx, put, options...)
	}, put, options...)
	return err
}

// putParts uploads parts side by side, straight from c. The object appears when the last step succeeds.
func (s s3Store) putParts(ctx context.Context, put *s3.PutObjectInput, c Content) error {
	upload, err := s3Call(ctx, s, (*s3.Client).CreateMultipartUpload, &s3.CreateMultipartUploadInput{
		Bucket: put.Bucket, Key: put.Key, ServerSideEncryption: put.ServerSideEncryption, SSEKMSKeyId: put.SSEKMSKeyId,
	})
	if err != nil {
		return err
	}
	parts := make([]types.CompletedPart, (c.Size+partSize-1)/partSize)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(max(s.S3.Concurrency, 1))
	for i := range parts {
		group.Go(func() error {
			offset := int64(i) * partSize
			size := min(partSize, c.Size-offset)
			sum, err := contentMD5(io.NewSectionReader(c.Body, offset, size))
			if err != nil {
				return err
			}
			parts[i].PartNumber = new(int32(i + 1))
			part, err := s3Call(groupCtx, s, (*s3.Client).UploadPart, &s3.UploadPartInput{
				Bucket: put.Bucket, Key: put.Key, UploadId: upload.UploadId, PartNumber: parts[i].PartNumber,
				Body: io.NewSectionReader(c.Body, offset, size), ContentMD5: sum,
			})
			if err == nil {
				parts[i].ETag = part.ETag
			}
			return err
		})
	}
	if err = group.Wait(); err == nil {
		_, err = s3Call(ctx, s, (*s3.Client).CompleteMultipartUpload, &s3.CompleteMultipartUploadInput{
			Bucket: put.Bucket, Key: put.Key, UploadId: upload.UploadId, IfNoneMatch: put.IfNoneMatch,
			MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
		})
	}
	if err != nil {
		s.abort(ctx, put.Key, upload.UploadId)
		return err
	}
	return s.finish(ctx, *put.Key, c)
}

// abort deletes an upload's parts, if it can. They are billed, but no reader sees them.
func (s s3Store) abort(ctx context.Context, key, upload *string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
	defer cancel()
	_, _ = s3Call(ctx, s, (*s3.Client).AbortMultipartUpload, &s3.AbortMultipartUploadInput{Bucket: &s.bucket, Key: key, UploadId: upload})
}

// finish aborts the uploads to key that a crash or an outage left. Since the object exists, none of them
// could be completed, whoever began it. The object is safe whatever happens here, so no failure is reported.
func (s s3Store) finish(ctx context.Context, key string, c Content) error {
	if c.Size <= partSize {
		return nil
	}
	left, _ := s3Call(ctx, s, (*s3.Client).ListMultipartUploads, &s3.ListMultipartUploadsInput{Bucket: &s.bucket, Prefix: &key})
	for _, upload := range valueOf(left).Uploads {
		if valueOf(upload.Key) == key {
			s.abort(ctx, upload.Key, upload.UploadId)
		}
	}
	return nil
}

// kmsKey is a bucket's own key, or nil if it has none.
type kmsKey struct {
	id    *string
	asked time.Time
}

// kmsKey returns the key to name in a write. One that asks for aws:kms and names none gets
// the key that AWS manages, even in a bucket that has a key of its own.
func (s s3Store) kmsKey(ctx context.Context, key string) (*string, error) {
	if s.S3.KMSKeyID != "" || !strings.HasPrefix(s.S3.SSE, "aws:kms") {
		return optional(s.S3.KMSKeyID), nil
	}
	if known, ok := s.s3.kmsKeys.Load(s.bucket); ok && time.Since(known.(kmsKey).asked) < kmsKeyLife {
		return known.(kmsKey).id, nil
	}
	found := kmsKey{asked: time.Now()}
	settings, err := s3Call(ctx, s, (*s3.Client).GetBucketEncryption, &s3.GetBucketEncryptionInput{Bucket: &s.bucket})
	for _, rule := range valueOf(valueOf(settings).ServerSideEncryptionConfiguration).Rules {
		found.id = cmp.Or(found.id, optional(valueOf(valueOf(rule.ApplyServerSideEncryptionByDefault).KMSMasterKeyID)))
	}
	if errors.Is(err, ErrDenied) { // an upload that asks for no encryption is told the bucket's, and stores nothing yet
		var upload *s3.CreateMultipartUploadOutput
		if upload, err = s3Call(ctx, s, (*s3.Client).CreateMultipartUpload, &s3.CreateMultipartUploadInput{Bucket: &s.bucket, Key: &key}); err == nil {
			found.id = upload.SSEKMSKeyId
			s.abort(ctx, &key, upload.UploadId)
		}
	}
	if err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, errors.ErrUnsupported) {
		return nil, fmt.Errorf("finding the bucket's own key; give kmsKeyId, or allow s3:GetEncryptionConfiguration: %w", err)
	}
	s.s3.kmsKeys.Store(s.bucket, found)
	return found.id, nil
}

func contentMD5(r io.Reader) (*string, error) {
	hash := md5.New()
	_, err := io.Copy(hash, r)
	return new(base64.StdEncoding.EncodeToString(hash.Sum(nil))), err
}
