package bus

import "strings"

// Address returns what stands for a cluster in its subjects, and is its agents' user name. It changes with the cluster's
// key, which may be empty. So a revoked agent is cut off at once, although NATS keeps its connection.
func Address(cluster, key string) string { return strings.TrimSuffix(cluster+"~"+key, "~") }

// ClusterOf returns the cluster of an address.
func ClusterOf(address string) string {
	cluster, _, _ := strings.Cut(address, "~")
	return cluster
}

// wildcard stands for every address, or for every agent, in a subject.
const wildcard = "*"

func upSubject(address string) string   { return "muster." + address + ".up" }
func downSubject(address string) string { return "muster." + address + ".down" }

func outputSubject(address, agent string) string { return "muster." + address + ".output." + agent }

// The ends of a stream, as its subjects name the one that receives.
const (
	leaderEnd = "leader"
	agentEnd  = "agent"
)

func streamSubject(address, end, name string) string {
	return "muster." + address + ".stream." + end + "." + name
}

// addressIn returns the address that is in one of these subjects.
func addressIn(subject string) string { return strings.Split(subject, ".")[1] }
