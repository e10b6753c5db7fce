package process

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/muster-sched/muster/proto/logv1"
)

// A stopRequest says why a supervisor's pods should stop for no fault of their own, and how long they may take.
type stopRequest struct {
	outcome *logv1.Outcome
	grace   time.Duration
}

// listenForOrders returns a channel that receives a request when the host shuts down, and at each order from the agent to stop. It is
// given the piece's grace period. The other channel receives each session. Neither receives anything once the context has ended.
func listenForOrders(
	ctx context.Context, orders *bufio.Scanner, shutDown <-chan struct{}, grace time.Duration,
) (<-chan stopRequest, <-chan *socketSession) {
	requests, sessions := make(chan stopRequest), make(chan *socketSession)
	request := func(r stopRequest) {
		select {
		case requests <- r:
		case <-ctx.Done():
		}
	}
	go func() {
		select {
		case <-shutDown:
			request(stopRequest{&logv1.Outcome{Reason: logv1.Outcome_Lost, Message: "its host shut its pods down"}, grace})
		case <-ctx.Done():
		}
	}()
	go func() {
		for orders.Scan() { // The FIFO is open for writing too, so it ends only when the supervisor closes it.
			var socket string
			if _, err := fmt.Sscanf(orders.Text(), orderConnect, &socket); err == nil {
				go dialSession(ctx, socket, sessions)
			} else {
				request(parseOrder(orders.Text(), grace))
			}
		}
	}()
	return requests, sessions
}

// readOrders scans a control FIFO. An order is a line, or else the bare letter that an agent of the first release writes.
func readOrders(control io.Reader) *bufio.Scanner {
	orders := bufio.NewScanner(control)
	orders.Split(func(data []byte, atEOF bool) (int, []byte, error) {
		hasOnlyLetter := len(data) == 1 || len(data) > 1 && data[1] != ' ' && data[1] != '\n'
		if hasOnlyLetter && (data[0] == orderStop[0] || data[0] == orderShutDown[0]) {
			return 1, data[:1], nil
		}
		return bufio.ScanLines(data, atEOF)
	})
	return orders
}

func parseOrder(order string, grace time.Duration) stopRequest {
	if _, err := fmt.Sscanf(order, orderStop, &grace); err == nil || order == orderStop[:1] {
		return stopRequest{&logv1.Outcome{Reason: logv1.Outcome_Stopped}, grace}
	}
	return stopRequest{&logv1.Outcome{Reason: logv1.Outcome_Lost, Message: "its agent shut its pods down"}, grace}
}
