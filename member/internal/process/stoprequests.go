package process

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/muster-sched/muster/proto/logv1"
)

// listenForStopRequests returns a channel that receives an outcome whenever a supervisor's pods should stop for no fault
// of their own: at the first signal from the host, and at the first order from the agent.
func listenForStopRequests() <-chan *logv1.Outcome {
	requests := make(chan *logv1.Outcome)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	go func() {
		<-signals
		requests <- &logv1.Outcome{Reason: logv1.Outcome_Lost, Message: "its host shut its pods down"}
	}()
	go func() { requests <- awaitOrder() }()
	return requests
}

// awaitOrder reads one order from the control FIFO, which is a supervisor's standard input, and returns its outcome.
func awaitOrder() *logv1.Outcome {
	order := make([]byte, 1)
	_, err := os.Stdin.Read(order)
	if err == nil && string(order) == orderStop {
		return &logv1.Outcome{Reason: logv1.Outcome_Stopped}
	}
	return &logv1.Outcome{Reason: logv1.Outcome_Lost, Message: "its agent shut its pods down"}
}
