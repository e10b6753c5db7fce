package process

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/muster-sched/muster/proto/logv1"
)

// A stopRequest says why a supervisor's pods should stop for no fault of their own, and how long they may take.
type stopRequest struct {
	outcome *logv1.Outcome
	grace   time.Duration
}

// listenForOrders returns a channel that receives a request at the first signal from the host, and at each order from the agent
// to stop. It is given the piece's grace period. The other channel receives each session.
func listenForOrders(grace time.Duration) (<-chan stopRequest, <-chan *socketSession) {
	requests, sessions := make(chan stopRequest), make(chan *socketSession)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		<-signals
		requests <- stopRequest{&logv1.Outcome{Reason: logv1.Outcome_Lost, Message: "its host shut its pods down"}, grace}
	}()
	go func() {
		// The control FIFO is a supervisor's standard input. It never ends, since it is open for writing too.
		for orders := bufio.NewScanner(os.Stdin); orders.Scan(); {
			var socket string
			if _, err := fmt.Sscanf(orders.Text(), orderConnect, &socket); err == nil {
				go dialSession(socket, sessions)
			} else {
				requests <- parseOrder(orders.Text(), grace)
			}
		}
	}()
	return requests, sessions
}

func parseOrder(order string, grace time.Duration) stopRequest {
	if _, err := fmt.Sscanf(order, orderStop, &grace); err == nil {
		return stopRequest{&logv1.Outcome{Reason: logv1.Outcome_Stopped}, grace}
	}
	return stopRequest{&logv1.Outcome{Reason: logv1.Outcome_Lost, Message: "its agent shut its pods down"}, grace}
}
