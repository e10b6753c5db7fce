//go:build kubernetes

package kubernetes

import (
	"reflect"
	"runtime"
	"strings"
	"testing"
)

// All tests on real nodes share one fleet, since that takes half a minute to start.
func TestOnRealNodes(t *testing.T) {
	f := newFleet(t)
	// These break a node or an API server, so each has the fleet to itself.
	for _, test := range []fleetTest{
		aPodThatItsKubeletEvictsRunsAgain,
		aNodeIsKilledAndComesBack,
		theAPIServerRestarts,
	} {
		if !t.Run(test.name(), func(t *testing.T) { test(t, f) }) {
			return // It may have left the fleet broken.
		}
	}
	for _, test := range []fleetTest{
		theShippedManifestsRunAJob,
		theAgentIsKilledAtEachStepOfAStart,
		theAgentIsKilledAtEachStepOfARemoval,
		ranksInTwoClustersMeet,
		howPodsFail,
		sidecarsHoldNoJobUp,
		aCancelledPodGetsItsGracePeriod,
		aGracePeriodThatHasBegunEndsByItsQueuesLimit,
		aSlowPullIsNoFailure,
		aNodeThatRefusesAPodIsAvoided,
		aGangRunsAgainWhenAPodIsEvictedOrDeleted,
		whatHappensWhileNoAgentRunsIsToldApart,
		aResultOutlastsItsPodsDeletion,
		aGangIsRolledBackWhenAPieceIsRefusedOrNeverStarts,
		othersObjectsAreLeftAlone,
		aRetryJobStopsWhenItsAgentIsCutOff,
		aGateStaysOnceTheLeaseHasRunOut,
		aPodThatIsMadeLateIsRemoved,
		errorsOfServersAndLogsPass,
		preemptionAndAReservation,
		theOperatorDecidesWhatPodsMayHave,
		anEverydayJobRuns,
		aBatchJobRunsInWaves,
		podsStartInTheirWorkdir,
		aShellAndAForwardReachAPod,
		anInteractiveJobRunsInAPod,
		aHeadReachesItsWorkersAndEndsThem,
	} {
		t.Run(test.name(), func(t *testing.T) {
			t.Parallel()
			test(t, f)
		})
	}
}

type fleetTest func(*testing.T, *fleet)

func (test fleetTest) name() string {
	full := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
	return full[strings.LastIndex(full, ".")+1:]
}
