package bucket

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

// defaultBlockSize is small because an upload holds Parallelism × BlockSize bytes in memory.
const defaultBlockSize = 4 << 20

// AzureOptions are all optional.
type AzureOptions struct {
	ServiceURL  string // with %s for the account; it replaces the public cloud's, and any connection string
	Parallelism int    // blocks of one object that are uploaded at once
	BlockSize   int64
}

type azureIdentity struct {
	mu             sync.Mutex
	found          azcore.TokenCredential
	anonymousUntil time.Time
}

// get returns Azure's default identity. If that is optional and gives no token, it returns nil.
func (a *azureIdentity) get(ctx context.Context, optional bool) (azcore.TokenCredential, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.found == nil && time.Now().After(a.anonymousUntil) {
		identity, err := azidentity.NewDefaultAzureCredential(nil)
		if err == nil && optional {
			_, err = identity.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
		}
		if err == nil {
			a.found = identity
		} else if !optional || ctx.Err() != nil {
			return nil, err
		} else {
			a.anonymousUntil = time.Now().Add(anonymousFor)
		}
	}
	return a.found, nil
}

type azureStore struct {
	client *Client
	at     Location

	mu        sync.Mutex
	connected *container.Client
}

func (s *azureStore) container(ctx context.Context) (_ *container.Client, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.connected == nil {
		s.connected, err = s.connect(ctx)
	}
	return s.connected, err
}

// connect takes the first of: the URL's SAS; the connection string, key or SAS in the
// environment, if that is for this account; Azure's default identity; no credentials.
func (s *azureStore) connect(ctx context.Context) (*container.Client, error) {
	at, options := s.at, &container.ClientOptions{}
	if !s.client.ReadOnly {
		options.Retry.MaxRetries = -1
	}
	account, service := cmp.Or(at.Account, os.Getenv("AZURE_STORAGE_ACCOUNT")), s.client.Azure.ServiceURL
	connection := os.Getenv("AZURE_STORAGE_CONNECTION_STRING")
	if at.SAS == "" && service == "" && connection != "" && (at.Account == "" || strings.Contains(";"+connection+";", ";AccountName="+account+";")) {
		return container.NewClientFromConnectionString(connection, at.Bucket, options)
	}
	if account == "" {
		return nil, Invalid("az:// needs AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING")
	}
	address, err := url.JoinPath(strings.ReplaceAll(cmp.Or(service, "https://%s.blob.core.windows.net"), "%s", account), at.Bucket)
	if err != nil {
		return nil, err
	}
	key, sas := os.Getenv("AZURE_STORAGE_ACCESS_KEY_"+strings.ToUpper(account)), at.SAS
	if account == os.Getenv("AZURE_STORAGE_ACCOUNT") {
		key = cmp.Or(key, os.Getenv("AZURE_STORAGE_ACCESS_KEY"), os.Getenv("AZURE_STORAGE_KEY"))
		sas = cmp.Or(sas, strings.TrimPrefix(os.Getenv("AZURE_STORAGE_SAS_TOKEN"), "?"))
	}
	if key != "" && at.SAS == "" {
		shared, err := container.NewSharedKeyCredential(account, key)
		if err != nil {
			return nil, err
		}
		return container.NewClientWithSharedKeyCredential(address, shared, options)
	} else if sas != "" {
		return container.NewClientWithNoCredential(address+"?"+sas, options)
	}
	identity, err := s.client.azure.get(ctx, s.client.ReadOnly)
	if err != nil {
		return nil, err
	} else if identity == nil {
		return container.NewClientWithNoCredential(address, options)
	}
	return container.NewClient(address, identity, options)
}

func (s *azureStore) stat(ctx context.Context, key, _ string) (Object, error) {
	client, err := s.container(ctx)
	if err != nil {
		return Object{}, err
	}
	props, err := client.NewBlobClient(key).GetProperties(ctx, nil)
	if isAzureFolder(props.Metadata) {
		return Object{}, ErrFolder
	}
	return Object{Size: valueOf(props.ContentLength), Modified: valueOf(props.LastModified), Tag: string(valueOf(props.ETag))}, azureError(err)
}

func azureCondition(when condition) *blob.AccessConditions {
	c := &blob.ModifiedAccessConditions{IfMatch: (*azcore.ETag)(optional(when.tag))}
	if when.absent {
		c.IfNoneMatch = new(azcore.ETagAny)
	}
	return &blob.AccessConditions{ModifiedAccessConditions: c}
}

func (s *azureStore) read(ctx context.Context, o Object, offset, length int64) (io.ReadCloser, string, error) {
	client, err := s.container(ctx)
	if err != nil {
		return nil, "", err
	}
	// Or net/http would expand a blob whose Content-Encoding is gzip, and Size would cut it short.
	ctx = policy.WithHTTPHeader(ctx, http.Header{"Accept-Encoding": {"identity"}})
	got, err := client.NewBlobClient(o.Key).DownloadStream(ctx, &blob.DownloadStreamOptions{
		Range: blob.HTTPRange{Offset: offset, Count: length}, AccessConditions: azureCondition(condition{tag: o.Tag}),
	})
	return got.Body, string(valueOf(got.ETag)), azureError(err)
}

func (s *azureStore) write(ctx context.Context, key string, c Content, when condition) error {
	client, err := s.container(ctx)
	if err != nil {
		return err
	}
	if when.plain {
		_, err = client.NewBlockBlobClient(key).Upload(ctx, streaming.NopCloser(c.Reader()), nil)
		return azureError(err)
	}
	_, err = client.NewBlockBlobClient(key).UploadStream(ctx, c.Reader(), &blockblob.UploadStreamOptions{
		BlockSize: cmp.Or(s.client.Azure.BlockSize, defaultBlockSize), Concurrency: s.client.Azure.Parallelism, AccessConditions: azureCondition(when),
	})
	if bloberror.HasCode(err, bloberror.BlobAlreadyExists, "UnauthorizedBlobOverwrite") {
		return ErrChanged
	}
	return azureError(err)
}

func (*azureStore) finish(context.Context, string, Content) error { return nil }

func (s *azureStore) list(ctx context.Context, prefix string, yield func(Object) bool) error {
	client, err := s.container(ctx)
	if err != nil {
		return err
	}
	options := &container.ListBlobsFlatOptions{Prefix: &prefix, Include: container.ListBlobsInclude{Metadata: true}}
	for pages := client.NewListBlobsFlatPager(options); pages.More(); {
		ctx, cancel := context.WithTimeout(ctx, StallTimeout)
		page, err := pages.NextPage(ctx)
		if cancel(); err != nil {
			return azureError(err)
		}
		for _, item := range valueOf(page.Segment).BlobItems {
			props := valueOf(item.Properties)
			o := Object{Key: valueOf(item.Name), Size: valueOf(props.ContentLength), Modified: valueOf(props.LastModified), Tag: string(valueOf(props.ETag))}
			if !isAzureFolder(item.Metadata) && !yield(o) {
				return nil
			}
		}
	}
	return nil
}

func (s *azureStore) remove(ctx context.Context, key string) error {
	client, err := s.container(ctx)
	if err == nil {
		_, err = client.NewBlobClient(key).Delete(ctx, nil)
	}
	return azureError(err)
}

// isAzureFolder recognises the empty blob that stands for a folder in an account with a hierarchical namespace.
func isAzureFolder(metadata map[string]*string) bool {
	for key, value := range metadata {
		if strings.EqualFold(key, "hdi_isfolder") {
			return valueOf(value) == "true"
		}
	}
	return false
}

// azureError cuts the library's page of text to a line, and leaves out the URL, which may hold a SAS.
func azureError(err error) error {
	if e, ok := errors.AsType[*azcore.ResponseError](err); ok {
		return StatusError{e.StatusCode, e.ErrorCode}
	} else if e, ok := errors.AsType[*url.Error](err); ok {
		return e.Err
	}
	return err
}
