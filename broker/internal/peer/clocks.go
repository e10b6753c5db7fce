package peer

import (
	"context"
	"log/slog"
	"maps"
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

	// This header of that answer is clock.Reading's Outvoted.
	outvotedHeader = "Muster-Clock-Outvoted"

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
	readings map[string]clock.Reading // replaced whole, so that a Poll can keep it
}

// NewClocks returns Clocks that have no readings yet. The function wall reads this broker's own clock.
func NewClocks(dialer Dialer, state *replica.Replica, wall func() time.Time, log *slog.Logger) *Clocks {
	transport := &http.Transport{DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		return dialer.Link.Dial(ctx, address, "http/1.1")
	}}
	return &Clocks{
		dialer: dialer, replica: state, wall: wall, log: log, began: time.Now(),
		client: &http.Client{Transport: transport}, readings: map[string]clock.Reading{},
	}
}

// Run keeps reading the others' clocks until ctx ends. It logs when this broker's goes wrong, and when it is right again.
func (c *Clocks) Run(ctx context.Context) {
	defer c.client.CloseIdleConnections()
	var wasOff, wasAhead bool
	for ctx.Err() == nil {
		c.read(ctx)
		now, err := c.Now()
		logged := c.replica.View.Get().Time()
		isAhead := err == nil && logged.Sub(now) > 2*clock.Tolerance
		if isAhead && !wasAhead {
			c.log.Error("the log was written by a clock that was ahead, so no timer runs out until its time has come; "+
				"to go on sooner, restore a backup from before", "time", logged)
		}
		switch {
		case err != nil && !wasOff:
			c.log.Error("this broker's clock is wrong", "error", err)
		case err == nil && wasOff:
			c.log.Info("this broker's clock agrees with the others' again")
		}
		wasOff = err != nil
		wasAhead = isAhead
		select {
		case <-time.After(readInterval):
		case <-ctx.Done():
		}
	}
}

// Await returns once enough clocks are known to judge this broker's, or else the error of ctx.
func (c *Clocks) Await(ctx context.Context) error {
	complaint := time.AfterFunc(complainAfter, func() {
		c.log.Warn("this broker is elected, but cannot read the clocks of a quorum at " + HealthPath)
	})
	defer complaint.Stop()
	for !c.poll().HasQuorum() {
		// A peer that hangs must not hold up the next try at one that is just starting.
		go c.read(ctx)
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return context.Cause(ctx)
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
		reading, err := c.ask(ctx, address)
		if err != nil || reading.Steady-asked > readTimeout { // this process may have been frozen meanwhile
			return err
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.readings = maps.Clone(c.readings)
		c.readings[server.ID] = reading
		return nil
	})
}

func (c *Clocks) ask(ctx context.Context, address string) (clock.Reading, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+HealthPath, nil)
	if err != nil {
		return clock.Reading{}, err
	}
	response, err := c.client.Do(request)
	if err != nil {
		return clock.Reading{}, err
	}
	defer response.Body.Close()
	date, err := http.ParseTime(response.Header.Get("Date"))
	// A date is rounded down to its second.
	instant := clock.Instant{Wall: date.Add(time.Second / 2), Steady: time.Since(c.began)}
	return clock.Reading{Instant: instant, Outvoted: response.Header.Get(outvotedHeader) != ""}, err
}

// ServeHTTP answers HealthPath.
func (c *Clocks) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	poll := c.poll()
	w.Header().Set("Date", poll.Now.Wall.UTC().Format(http.TimeFormat))
	if poll.Outvoted() {
		w.Header().Set(outvotedHeader, "1")
	}
}

// Now returns the time by this broker's clock, and an error that wraps clock.ErrOff if that is wrong.
func (c *Clocks) Now() (time.Time, error) {
	poll := c.poll()
	return poll.Now.Wall, clock.Check(poll.Offset(poll.Self))
}

// Offset returns how far a broker's clock is ahead of the median, or 0 if that is not known.
func (c *Clocks) Offset(id string) time.Duration { return c.poll().Offset(id) }

func (c *Clocks) poll() clock.Poll {
	poll := clock.Poll{Self: c.replica.Self().ID, Logged: c.replica.View.Get().Time()}
	for _, server := range c.replica.Servers() {
		if server.Voter {
			poll.Voters = append(poll.Voters, server.ID)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	poll.Readings = c.readings
	poll.Now = clock.Instant{Wall: c.wall(), Steady: time.Since(c.began)}
	return poll
}
