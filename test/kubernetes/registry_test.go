//go:build kubernetes

package kubernetes

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-sched/muster/test/internal/harness"
)

// A registry serves one image under almost any name: BusyBox, and the program hold. By itself it idles until SIGTERM.
//
// The image "bare" has no PATH that leads to any program. There is no image named "missing". A pull of "flaky" does whatever a test's function does, before it goes on.
type registry struct {
	address                string
	manifest, bareManifest []byte
	blobs                  map[string][]byte
	flaky                  atomic.Pointer[func() (found bool)]
}

// serveAt serves HTTP on a free port of one of the host's addresses, and returns where.
func serveAt(t testing.TB, host string, handler http.Handler) string {
	t.Helper()
	listener, err := net.Listen("tcp", host+":0")
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return listener.Addr().String()
}

func newRegistry(t testing.TB, host, witness string) *registry {
	t.Helper()
	layer := imageLayer(t)
	r := &registry{blobs: map[string][]byte{digest(layer): layer}}
	withPath := func(path string) (manifest []byte) {
		config := fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "rootfs": {"type": "layers", "diff_ids": [%q]},
			"config": {"Env": ["PATH=%s", "WITNESS=%s"], "Cmd": ["sh", "-c", "trap 'exit 0' TERM; sleep 86400 & wait"]}}`,
			runtime.GOARCH, digest(layer), path, witness)
		r.blobs[digest(config)] = config
		return fmt.Appendf(nil, `{"schemaVersion": 2,
			"config": {"mediaType": "application/vnd.oci.image.config.v1+json", "digest": %q, "size": %d},
			"layers": [{"mediaType": "application/vnd.oci.image.layer.v1.tar", "digest": %q, "size": %d}]}`,
			digest(config), len(config), digest(layer), len(layer))
	}
	r.manifest, r.bareManifest = withPath("/bin"), withPath("/nowhere")
	r.address = serveAt(t, host, r)
	return r
}

func digest(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }

func imageLayer(t testing.TB) []byte {
	t.Helper()
	const busybox = "/bin/busybox"
	program, err := os.ReadFile(busybox)
	require.NoError(t, err, "install Debian's busybox-static")
	applets, err := exec.Command(busybox, "--list").Output()
	require.NoError(t, err)

	var layer bytes.Buffer
	w := tar.NewWriter(&layer)
	require.NoError(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "bin", Mode: 0o755}))
	require.NoError(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777}))
	addProgram := func(name string, content []byte) {
		require.NoError(t, w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}))
		_, err := w.Write(content)
		require.NoError(t, err)
	}
	addProgram("bin/busybox", program)
	addProgram("bin/hold", []byte(harness.Read("test/kubernetes/testdata/hold.sh")))
	for applet := range strings.FieldsSeq(string(applets)) {
		if applet != "busybox" {
			require.NoError(t, w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox"}))
		}
	}
	require.NoError(t, w.Close())
	return layer.Bytes()
}

// ServeHTTP answers /v2/NAME/manifests/REFERENCE and /v2/NAME/blobs/DIGEST.
func (r *registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	folder, reference := path.Split(request.URL.Path)
	content := r.blobs[reference]
	if strings.HasSuffix(folder, "/manifests/") {
		content = r.manifest
		if strings.HasSuffix(folder, "/bare/manifests/") {
			content = r.bareManifest
		}
		w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
	}
	isPullOfFlaky := strings.HasSuffix(folder, "/flaky/manifests/") && request.Method == http.MethodHead
	if content == nil || strings.Contains(folder, "/missing/") || isPullOfFlaky && !(*r.flaky.Load())() {
		http.NotFound(w, request)
		return
	}
	w.Header().Set("Docker-Content-Digest", digest(content))
	w.Header().Set("Content-Length", fmt.Sprint(len(content)))
	_, _ = w.Write(content)
}
