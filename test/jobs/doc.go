// Package jobs tests jobs from submission to result: gangs, retries, queues and reservations.
package jobs
