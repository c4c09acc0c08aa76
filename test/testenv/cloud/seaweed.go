package cloud

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/hotfootdb/hotfoot/test/testenv"
)

// SeaweedFS is a running S3 server with an Iceberg REST catalog, whose tables are in s3://warehouse.
// It takes the credentials in testenv.CloudEnv.
type SeaweedFS struct{ Endpoint, Catalog string }

// StartSeaweedFS starts a server with no tables.
func StartSeaweedFS(t testenv.T) *SeaweedFS {
	t.Helper()
	program, ports := filepath.Join(testenv.Conda(t, "seaweedfs=4.18"), "bin", "weed"), map[string]int{}
	cmd := exec.Command(program, "server", "-dir="+t.TempDir(), "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3", "-s3.ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=64", "-volume.max=30")
	for _, name := range strings.Fields("master.port master.port.grpc volume.port volume.port.grpc filer.port filer.port.grpc s3.port s3.port.grpc s3.port.iceberg") {
		ports[name] = testenv.FreePort(t)
		cmd.Args = append(cmd.Args, fmt.Sprintf("-%s=%d", name, ports[name]))
	}
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), testenv.CloudEnv...)
	server := testenv.Start(t, cmd)
	server.AwaitPort(t, ports["s3.port.iceberg"])
	server.Await(t, func() error {
		shell := exec.Command(program, "shell", fmt.Sprintf("-master=%s.%d", testenv.Addr(ports["master.port"]), ports["master.port.grpc"]))
		shell.Stdin = strings.NewReader("s3tables.bucket -create -name warehouse -account admin\n")
		if out, _ := shell.CombinedOutput(); !strings.Contains(string(out), "ARN:") { // it exits with 0 either way
			return errors.New(string(out))
		}
		return nil
	})
	return &SeaweedFS{"http://" + testenv.Addr(ports["s3.port"]), "http://" + testenv.Addr(ports["s3.port.iceberg"])}
}
