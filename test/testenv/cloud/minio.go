package cloud

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

// minioKey is both the access key and the secret key, as in testenv.CloudEnv.
const minioKey = "testtest"

// MinIO is a running S3 server that takes the credentials in testenv.CloudEnv, and can encrypt.
type MinIO struct {
	Endpoint string   // http://127.0.0.1:port; it needs path-style requests
	Env      []string // points a client's default endpoint here
	Client   *s3.Client
	t        testenv.T
}

// StartMinIO starts an empty server.
func StartMinIO(t testenv.T) *MinIO {
	t.Helper()
	addr := testenv.Addr(testenv.FreePort(t))
	program := filepath.Join(testenv.Conda(t, "minio-server=2025.01.20"), "bin", "minio")
	cmd := exec.Command(program, "server", "--quiet", "--certs-dir", t.TempDir(), "--address", addr, t.TempDir())
	cmd.Env = append(os.Environ(), "MINIO_UPDATE=off", "MINIO_BROWSER=off", "MINIO_ROOT_USER="+minioKey,
		"MINIO_ROOT_PASSWORD="+minioKey, "MINIO_KMS_SECRET_KEY=test:dGVzdHRlc3R0ZXN0dGVzdHRlc3R0ZXN0dGVzdHRlc3Q=")
	m := &MinIO{Endpoint: "http://" + addr, Env: []string{"AWS_ENDPOINT_URL_S3=http://" + addr}, t: t}
	m.Client = s3.New(s3.Options{
		Region: "us-east-1", BaseEndpoint: &m.Endpoint, UsePathStyle: true,
		Credentials: credentials.NewStaticCredentialsProvider(minioKey, minioKey, ""),
	})
	testenv.Start(t, cmd).Await(t, func() error {
		_, err := m.Client.ListBuckets(context.Background(), nil, func(o *s3.Options) { o.Retryer = aws.NopRetryer{} })
		return err
	})
	return m
}

// NewBucket makes a bucket.
func (m *MinIO) NewBucket(name string) Bucket {
	m.t.Helper()
	_, err := m.Client.CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: &name})
	must(m.t, err)
	return minioBucket{m, name}
}

type minioBucket struct {
	*MinIO
	name string
}

func (b minioBucket) Put(name string, data []byte) {
	_, err := b.Client.PutObject(context.Background(), &s3.PutObjectInput{Bucket: &b.name, Key: &name, Body: bytes.NewReader(data)})
	must(b.t, err)
}

func (b minioBucket) Files() map[string][]byte {
	files := map[string][]byte{}
	for pages := s3.NewListObjectsV2Paginator(b.Client, &s3.ListObjectsV2Input{Bucket: &b.name}); pages.HasMorePages(); {
		page, err := pages.NextPage(context.Background())
		must(b.t, err)
		for _, object := range page.Contents {
			got, err := b.Client.GetObject(context.Background(), &s3.GetObjectInput{Bucket: &b.name, Key: object.Key})
			if errors.As(err, new(*types.NoSuchKey)) { // a running node has just removed it
				continue
			}
			must(b.t, err)
			files[*object.Key] = readAll(b.t, got.Body)
		}
	}
	return files
}
