//go:build kubernetes

package kubernetes

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
)

// A witness hears from each pod that runs the program hold, and tells it when and how to exit.
type witness struct {
	address string

	mu sync.Mutex
	// pods is by JOB-ID/ATTEMPT/RANK.
	pods map[string]*heldPod
}

type heldPod struct {
	started bool
	// open counts its requests that are under way, so it is 0 once the pod is gone.
	open int
	code chan int
}

func newWitness(t testing.TB, host string) *witness {
	t.Helper()
	w := &witness{pods: map[string]*heldPod{}}
	w.address = serveAt(t, host, w)
	return w
}

// update calls a function with a pod's record, under the mutex.
func (w *witness) update(key string, change func(*heldPod)) *heldPod {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.pods[key] == nil {
		w.pods[key] = &heldPod{code: make(chan int, 1)}
	}
	change(w.pods[key])
	return w.pods[key]
}

func (w *witness) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	key := strings.TrimPrefix(request.URL.Path, "/")
	p := w.update(key, func(p *heldPod) { p.started, p.open = true, p.open+1 })
	defer w.update(key, func(p *heldPod) { p.open-- })
	select {
	case code := <-p.code:
		fmt.Fprint(reply, code)
	case <-request.Context().Done():
	}
}

// exit has a pod exit, now or as soon as it has started.
func (w *witness) exit(job string, attempt, rank int32, code int) {
	w.update(fmt.Sprintf("%s/%d/%d", job, attempt, rank), func(p *heldPod) { p.code <- code })
}

// count returns how many pods of a job's attempt have started, and how many of those still run. Attempt 0 stands for all.
func (w *witness) count(job string, attempt int32) (started, running int) {
	prefix := job + "/"
	if attempt > 0 {
		prefix = fmt.Sprint(prefix, attempt, "/")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, p := range w.pods {
		if p.started && strings.HasPrefix(key, prefix) {
			started++
			running += min(p.open, 1)
		}
	}
	return started, running
}
