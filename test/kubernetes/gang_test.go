//go:build kubernetes

package kubernetes

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-sched/muster/proto/musterv1"
	"github.com/muster-sched/muster/test/internal/harness"
)

var commonNetwork = []string{"{kind: Cluster, name: east, network: wan}", "{kind: Cluster, name: west, network: wan}"}

// joinedPair starts a federation of both clusters on one network, with three seats in all.
func joinedPair(t *testing.T, f *fleet, flags ...string) (l *lab, east, west *agent) {
	l = f.newLab(t, flags...)
	east, west = l.joinWithSeats(f.east), l.joinWithSeats(f.west)
	l.Apply(commonNetwork...)
	return l, east, west
}

// requireNothingLeft waits until the clusters are empty, and requires that the default queue is charged nothing.
func (l *lab) requireNothingLeft(agents ...*agent) {
	l.t.Helper()
	for _, a := range agents {
		a.awaitEmpty()
	}
	queue := new(musterv1.Queue)
	l.Get(queue, "queue", "default")
	require.Empty(l.t, queue.GetStatus().GetUsed())
}

// rendezvous has rank 0 serve until the test ends the job, and say who has called once all others have.
const rendezvous = `
if [ $RANK != 0 ]; then
  until timeout 5 wget -qO /tmp/reply "http://$MASTER_ADDR:$MASTER_PORT/cgi-bin/meet?$RANK-in-$MUSTER_CLUSTER" 2>/dev/null; do sleep 0.5; done
  cat /tmp/reply
  exec hold
fi
mkdir -p /tmp/www/cgi-bin /tmp/met
printf '#!/bin/sh\ntouch /tmp/met/$QUERY_STRING; printf "Content-Type: text/plain\\n\\nmet rank 0\\n"' >/tmp/www/cgi-bin/meet
chmod +x /tmp/www/cgi-bin/meet
httpd -p $MASTER_PORT -h /tmp/www
until [ $(ls /tmp/met | wc -l) = $((WORLD_SIZE - 1)) ]; do sleep 0.2; done
echo at $MASTER_ADDR: $(ls /tmp/met)
exec hold`

func ranksInTwoClustersMeet(t *testing.T, f *fleet) {
	l := f.newLab(t)
	east, west := l.joinWithSeats(f.east), l.joinWithSeats(f.west)
	meet := func(name, address string) {
		status := l.finish(l.runs(name, 1))
		pods := status.GetPods()
		require.Equal(t, map[string]int{"east": 2, "west": 1}, l.Where(name))
		met := fmt.Sprintf("^at %s: 1-in-%s 2-in-%s\n", address, pods[1].GetCluster(), pods[2].GetCluster())
		require.Regexp(t, met, l.Must("logs", name, "--rank", "0"))
		require.Regexp(t, "^met rank 0\n", l.Must("logs", name, "--rank", "2"))
		l.requireNothingLeft(east, west)
	}
	l.Apply(job("routed", script(rendezvous)+", "+l.seats(3), "maxClusters: 2"))
	waits(l.User, "routed", "a common network")
	l.Apply(commonNetwork...)
	meet("routed", `muster-\S+\.`+l.namespace+`\.svc\.(cluster|west)\.local`)

	t.Log("on the hosts' network, with the label that allows it")
	for _, a := range []*agent{east, west} {
		a.create(namespaceFor(l.namespace, "privileged"))
		a.process.Stop(syscall.SIGTERM)
		a.run("--host-network")
	}
	l.Apply(job("hosts", script(rendezvous)+", "+l.seats(3), "maxClusters: 2"))
	meet("hosts", f.prefix+`\.0\.1[123]`)
}

func aGangIsRolledBackWhenAPieceIsRefusedOrNeverStarts(t *testing.T, f *fleet) {
	l, east, west := joinedPair(t, f, "--start-timeout", "40s")

	t.Log("a ResourceQuota refuses one piece")
	west.create("{apiVersion: v1, kind: ResourceQuota, metadata: {name: tight, namespace: NAMESPACE}, spec: {hard: {pods: '0'}}}")
	harness.Eventually(t, "the quota is in force", func() bool {
		quota, err := west.ResourceQuotas(l.namespace).Get(t.Context(), "tight", metav1.GetOptions{})
		return err == nil && len(quota.Status.Used) > 0
	})
	l.Apply(job("elastic", hold+", minCount: 1, "+l.seats(3), "maxClusters: 2"))
	status := l.runs("elastic", 2)
	require.Contains(t, status.GetAttempts()[0].GetMessage(), "exceeded quota: tight")
	require.Equal(t, map[string]int{"east": 2}, l.Where("elastic"))
	require.Equal(t, 2, l.started("elastic"), "no pod of the first attempt has run")
	l.finish(status)
	require.NoError(t, west.ResourceQuotas(l.namespace).Delete(t.Context(), "tight", metav1.DeleteOptions{}))

	t.Log("one piece never starts")
	l.Apply(fmt.Sprintf(`{kind: Job, name: late, maxClusters: 2, gracePeriod: 1s, podSets: [{name: a, image: 'images.test/shell:1', %s},
		{name: b, image: 'images.test/shell:1', %s, kubernetes: {initContainers: [{name: stuck, image: 'images.test/shell:1'}]}}]}`, l.seats(2), l.seats(1)))
	require.Equal(t, "StartTimeout", ended(l.User, "late").GetReason())
	l.Must("cancel", "late")
	l.Await("late", cancelled)
	l.requireNothingLeft(east, west)
}

func preemptionAndAReservation(t *testing.T, f *fleet) {
	l := f.newLab(t)
	l.joinWithSeats(f.east)
	l.Apply("{kind: Queue, name: owner, guarantee: {"+l.seat()+": 2}}", job("borrower", polite+", "+l.seats(2), "gracePeriod: 5s"))
	l.runs("borrower", 1)
	l.Apply(job("entitled", hold+", "+l.seats(2), "queue: owner"))
	entitled := l.runs("entitled", 1)
	require.Equal(t, "Preempted", l.Await("borrower", pending).GetReason(), "exit code 0 after SIGTERM is no success")
	l.finish(entitled)
	l.runs("borrower", 2)

	l.Apply("{kind: Reservation, name: slot, queue: owner, arrival: +8s, deadline: +10m, stages: [{duration: 9m, "+l.seats(2)+"}]}",
		job("booked", hold+", "+l.seats(2), "queue: owner", "reservation: slot"))
	require.Contains(t, l.runs("booked", 1).GetPlacement(), "reservation")
	require.Contains(t, l.Await("borrower", pending).GetMessage(), "which its reservation had booked")
}

func othersObjectsAreLeftAlone(t *testing.T, f *fleet) {
	l := f.newLab(t)
	west := l.join(f.west)
	l.Must("cordon", "west")
	l.Apply(job("train", hold+", count: 2"))
	name := "muster-" + strings.ToLower(l.Status("train").GetId())
	west.create(
		"{apiVersion: v1, kind: Pod, metadata: {name: "+name+"-1-1, namespace: NAMESPACE}, spec: {schedulerName: none, containers: [{name: c, image: other}]}}",
		"{apiVersion: v1, kind: Service, metadata: {name: "+name+"-2-0, namespace: NAMESPACE}, spec: {clusterIP: None}}")
	others := func() (*corev1.Pod, *corev1.Service) {
		pod, err := west.Pods(l.namespace).Get(t.Context(), name+"-1-1", metav1.GetOptions{})
		require.NoError(t, err)
		service, err := west.Services(l.namespace).Get(t.Context(), name+"-2-0", metav1.GetOptions{})
		require.NoError(t, err)
		return pod, service
	}
	pod, service := others()

	l.Must("uncordon", "west")
	status := l.finish(l.runs("train", 3))
	require.Equal(t, []string{"Refused", "Refused", "Completed"}, reasons(status))
	require.Contains(t, status.GetAttempts()[1].GetMessage(), "someone else's object has its name")
	west.awaitEmpty()
	podAfter, serviceAfter := others()
	require.Equal(t, pod, podAfter)
	require.Equal(t, service, serviceAfter)
}
