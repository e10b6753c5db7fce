package peer

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/muster-sched/muster/broker/internal/replica"
	"github.com/muster-sched/muster/internal/clock"
	"github.com/muster-sched/muster/storage/raftstore"
)

const (
	// HealthPath answers anybody. Its Date header is a reading of the broker's clock, which every release gives.
	HealthPath = "/healthz"

	readInterval = time.Second
	// A reading that takes longer is too vague to use.
	readTimeout = 2 * time.Second
)

// Clocks compares this broker's clock with the other brokers'.
type Clocks struct {
	dialer  Dialer
	replica *replica.Replica
	wall    func() time.Time
	log     *slog.Logger
	began   time.Time
	client  *http.Client

	mu       sync.Mutex
	readings clock.Readings
}

// NewClocks takes the function that reads this broker's own.
func NewClocks(dialer Dialer, state *replica.Replica, wall func() time.Time, log *slog.Logger) *Clocks {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		return dialer.Link.Dial(ctx, address, "http/1.1")
	}}
	return &Clocks{dialer: dialer, replica: state, wall: wall, log: log, began: time.Now(), client: &http.Client{Transport: transport}, readings: clock.Readings{}}
}

// Run keeps reading the others' clocks until ctx ends. It logs when this broker's goes wrong, and when it is right again.
func (c *Clocks) Run(ctx context.Context) {
	defer c.client.CloseIdleConnections()
	for wasOff, wasAhead := false, false; ctx.Err() == nil; {
		c.read(ctx)
		now, err := c.Now()
		logged := c.replica.Time()
		isAhead := err == nil && logged.Sub(now) > 2*clock.Tolerance
		if isAhead && !wasAhead {
			c.log.Error("the log was written by a clock that was ahead, so no timer runs out until its time has come; to go on sooner, restore a backup from before", "time", logged)
		}
		switch {
		case err != nil && !wasOff:
			c.log.Error("this broker's clock is wrong", "error", err)
		case err == nil && wasOff:
			c.log.Info("this broker's clock agrees with the others' again")
		}
		wasOff, wasAhead = err != nil, isAhead
		select {
		case <-time.After(readInterval):
		case <-ctx.Done():
		}
	}
}

// Await returns once enough clocks are known to judge this broker's, or else the error of ctx.
func (c *Clocks) Await(ctx context.Context) error {
	for !c.hasQuorum() {
		// A peer that hangs must not hold up the next try at one that is just starting.
		go c.read(ctx)
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func (c *Clocks) read(ctx context.Context) {
	var reads sync.WaitGroup
	defer reads.Wait()
	for _, server := range c.replica.Servers() {
		if server.ID != c.replica.Self().ID {
			reads.Go(func() { c.readOne(ctx, server) })
		}
	}
}

// readOne keeps the last reading of a broker that does not answer.
func (c *Clocks) readOne(ctx context.Context, server raftstore.Server) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	_ = c.dialer.reach(ctx, server, func(ctx context.Context, address string) error {
		asked := time.Since(c.began)
		date, err := c.date(ctx, address)
		answered := time.Since(c.began)
		if err != nil || answered-asked > readTimeout { // this process may have been frozen meanwhile
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.readings[server.ID] = clock.Instant{Wall: date.Add(time.Second / 2), Steady: answered} // a date is rounded down to its second
		return nil
	})
}

func (c *Clocks) date(ctx context.Context, address string) (time.Time, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+HealthPath, nil)
	if err != nil {
		return time.Time{}, err
	}
	response, err := c.client.Do(request)
	if err != nil {
		return time.Time{}, err
	}
	defer response.Body.Close()
	return http.ParseTime(response.Header.Get("Date"))
}

// ServeHTTP answers HealthPath.
func (c *Clocks) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Date", c.wall().UTC().Format(http.TimeFormat))
}

// Now returns the time by this broker's clock, and an error that wraps clock.ErrOff if that is wrong.
func (c *Clocks) Now() (time.Time, error) {
	now := c.wall()
	return now, clock.Check(c.offsets(now)[c.replica.Self().ID])
}

// Offset returns how far a broker's clock is ahead of the median, or 0 if that is not known.
func (c *Clocks) Offset(id string) time.Duration { return c.offsets(c.wall())[id] }

func (c *Clocks) offsets(now time.Time) map[string]time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.readings.Offsets(c.replica.Self().ID, clock.Instant{Wall: now, Steady: time.Since(c.began)}, c.voters())
}

func (c *Clocks) hasQuorum() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.readings.HasQuorum(c.replica.Self().ID, c.voters())
}

func (c *Clocks) voters() (ids []string) {
	for _, server := range c.replica.Servers() {
		if server.Voter {
			ids = append(ids, server.ID)
		}
	}
	return ids
}
