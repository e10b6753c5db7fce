package archives

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/muster-sched/muster/broker/internal/route"
	"github.com/muster-sched/muster/internal/workdir"
	"github.com/muster-sched/muster/storage/raftstore"
)

// Path is followed by an archive's id. Other brokers GET it there, or PUT it.
const Path = "/workdirs/"

// storedHeader has an archive's time.
const storedHeader = "Muster-Stored"

const (
	// A broker must say within askTimeout whether it has an archive. A whole copy may take copyTimeout.
	askTimeout, copyTimeout = 2 * time.Second, 10 * time.Minute
)

var (
	errLost     = errors.New("no broker has it")
	errNotThere = errors.New("it lacks the archive")
)

// newClient makes connections of its own, so that no archive holds up the log or a forwarded call.
func newClient(link route.Link) *http.Client {
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		return link.Dial(ctx, address, "http/1.1")
	}
	return &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}, Timeout: copyTimeout}
}

func (s *Store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := strings.TrimPrefix(r.URL.Path, Path)
	if !workdir.IsID(id) {
		http.NotFound(w, r)
		return
	}
	if r.Method == http.MethodPut {
		// A leader that hangs must not keep the archive's turn for ever.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(copyTimeout))
		if err := s.copying.Do(r.Context(), id, func() error { return s.receive(id, r.Header, r.Body) }); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
		return
	}
	stored, isHere := s.storedAt(id)
	if !isHere {
		http.NotFound(w, r)
		return
	}
	w.Header().Set(storedHeader, stored.Format(time.RFC3339Nano))
	http.ServeFile(w, r, s.folder.path(id))
}

func (s *Store) storedAt(id string) (_ time.Time, isHere bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f := s.files[id]; f != nil {
		return f.stored, true
	}
	return time.Time{}, false
}

// receive stores an archive that comes from another broker.
func (s *Store) receive(id string, header http.Header, body io.Reader) error {
	stored, err := time.Parse(time.RFC3339Nano, header.Get(storedHeader))
	if err != nil {
		return err
	}
	draft, err := s.NewDraft(id)
	if err != nil {
		return err
	}
	defer draft.Discard()
	if _, err := io.Copy(draft, body); err != nil {
		return err
	}
	return s.Add(draft, stored)
}

func (s *Store) peers() (others []raftstore.Server) {
	for _, server := range s.cfg.Replica.Servers() {
		if server.ID != s.cfg.Replica.Self().ID {
			others = append(others, server)
		}
	}
	return others
}

// Replicate sends one of this broker's archives to the others, and returns once most of the voters have it on disk. The rest
// go on being sent it until ctx ends.
func (s *Store) Replicate(ctx context.Context, id string) error {
	peers := s.peers()
	results, voters := make(chan error, len(peers)), 0
	for _, peer := range peers {
		if peer.Voter {
			voters++
			go func() { results <- s.send(ctx, peer, id) }()
		}
	}
	var failures []error
	for needed := (voters + 1) / 2; needed > 0; {
		if err := <-results; err == nil {
			needed--
		} else if failures = append(failures, err); len(failures) > voters/2 {
			return errors.Join(failures...)
		}
	}
	return nil
}

func (s *Store) send(ctx context.Context, peer raftstore.Server, id string) error {
	archive, err := os.Open(s.folder.path(id))
	if err != nil {
		return err
	}
	defer archive.Close()
	return s.call(ctx, http.MethodPut, peer, id, archive, func(*http.Response) error { return nil })
}

// copyFromPeers fails with errLost only if each of them has said that it lacks the archive.
func (s *Store) copyFromPeers(ctx context.Context, id string) error {
	return s.copying.Do(ctx, id, func() error {
		if _, err := os.Stat(s.folder.path(id)); err == nil {
			return nil
		}
		failure := errLost
		for _, peer := range s.peers() {
			err := s.copyFrom(ctx, peer, id)
			if err == nil {
				return nil
			}
			if !errors.Is(err, errNotThere) {
				failure = err
			}
		}
		return failure
	})
}

func (s *Store) copyFrom(ctx context.Context, peer raftstore.Server, id string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	unanswered := time.AfterFunc(askTimeout, cancel)
	return s.call(ctx, http.MethodGet, peer, id, nil, func(response *http.Response) error {
		unanswered.Stop()
		return s.receive(id, response.Header, response.Body)
	})
}

// call makes a request about an archive, and hands a good response to a function.
func (s *Store) call(ctx context.Context, method string, peer raftstore.Server, id string, body io.Reader, take func(*http.Response) error) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+peer.Address+Path+id, body)
	if err != nil {
		return err
	}
	stored, _ := s.storedAt(id) // Only a PUT has a use for it.
	request.Header = http.Header{"Authorization": {"Bearer " + s.cfg.Token}, storedHeader: {stored.Format(time.RFC3339Nano)}}
	response, err := s.client.Do(request)
	if err != nil {
		return fmt.Errorf("the broker at %s does not answer: %w", peer.Address, errors.Unwrap(err))
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return take(response)
	case http.StatusNotFound:
		return errNotThere
	}
	text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10)) // The status says enough without it.
	return fmt.Errorf("the broker at %s answers %s: %s", peer.Address, response.Status, strings.TrimSpace(string(text)))
}
