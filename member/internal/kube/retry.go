package kube

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// What has failed is tried again after a pause, which doubles from the shortest up to the longest.
const (
	shortestPause = 100 * time.Millisecond
	longestPause  = 5 * time.Second
)

func nextPause(pause time.Duration) time.Duration { return min(2*pause, longestPause) }

// retry calls try until that works, or its error is final, or ctx ends. It returns the last error.
func retry(ctx context.Context, isFinal func(error) bool, try func() error) error {
	for pause := shortestPause; ; pause = nextPause(pause) {
		err := try()
		if err == nil || isFinal(err) {
			return err
		}
		if cancelled := sleep(ctx, pause); cancelled != nil {
			return err
		}
	}
}

// retryForever is for what must happen sooner or later, and logs the first failure. It gives up only when the agent ends,
// and then the agent's next run takes over.
func retryForever(ctx context.Context, log *slog.Logger, what string, try func() error) {
	neverFinal := func(error) bool { return false }
	failures := 0
	_ = retry(ctx, neverFinal, func() error {
		err := try()
		if err == nil {
			return nil
		}
		failures++
		if failures == 1 && ctx.Err() == nil {
			log.Warn("cannot "+what+"; still trying", "error", err)
		}
		return err
	})
}

// isRefusal tells a considered no from an outage.
func isRefusal(err error) bool {
	if errors.Is(err, errNameTaken) || errors.Is(err, errHostnamesTaken) || errors.Is(err, errDropped) {
		return true
	}
	_, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && !isTransient(err) && !isServerError(err)
}

// A server's error counts as a refusal once one call has had so many, in about 20 s.
const maxServerErrors = 9

// isLasting returns a test for the errors of one call that is tried again and again. It is isRefusal, and also gives up on a
// server that keeps failing. A load balancer's error passes, but that of a webhook which is down may not, and its words must
// reach the job's owner.
func isLasting() func(error) bool {
	serverErrors := 0
	return func(err error) bool {
		if isServerError(err) && !isTransient(err) {
			serverErrors++
		}
		return isRefusal(err) || serverErrors == maxServerErrors
	}
}

func isServerError(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && status.Status().Code >= http.StatusInternalServerError
}

// isTransient reports whether the API server's answer may differ at the next try.
func isTransient(err error) bool {
	timedOut := apierrors.IsTimeout(err) || apierrors.IsServerTimeout(err)
	busy := apierrors.IsTooManyRequests(err) || apierrors.IsServiceUnavailable(err)
	return timedOut || busy || apierrors.IsConflict(err) || apierrors.IsUnauthorized(err)
}

// sleep returns the context's error if the context ends first.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
