package replay_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheHeaderIsFoundAsPeopleWriteIt(t *testing.T) {
	_, body, _ := strings.Cut(gpuTrace, "\n")
	header := func(names string) string { return names + "\n" + body }
	for name, text := range map[string]string{
		"a title":               "Jobs; January, by \"cluster\n\n" + gpuTrace,
		"a title with cells":    "GPU jobs,,,\nduration,in seconds,,\n,,,\n" + gpuTrace,
		"a comment":             "# made by a script\n" + gpuTrace,
		"sep=,":                 "sep=,\n" + gpuTrace,
		"sep=;":                 "\"sep=;\"\r\n" + strings.ReplaceAll(gpuTrace, ",", ";"),
		"sep=|":                 "sep=|\n" + strings.ReplaceAll(gpuTrace, ",", "|"),
		"words":                 header("Time Stamp,DURATION,Num Gpus,Cluster"),
		"camel case and dashes": header("time-stamp,duration,numGpus,cluster"),
		"queue":                 header("timestamp,duration,num_gpus,queue"),
		"files joined":          strings.Replace(gpuTrace, "other\n", "other\ntimestamp,duration,num_gpus,cluster\n", 1),
	} {
		require.Equal(t, gpuSchedule, rows(t, "t.csv", text), name)
	}
}

func TestAnErrorBelowATitleNamesTheLineOfTheFile(t *testing.T) {
	for text, want := range map[string]string{
		strings.Replace(gpuTrace, "20.5", "soon", 1):               `t.csv:4: duration: "soon"`,
		strings.Replace(gpuTrace, "20.5", `2"0`, 1):                "parse error on line 4",
		strings.Replace(gpuTrace, "num_gpus", "gpus", 1):           `t.csv:3: the header "timestamp,duration,gpus,cluster" has no column num_gpus`,
		strings.Replace(gpuTrace, "cluster", "team", 1):            "has no column queue",
		strings.Replace(gpuTrace, "cluster", "cluster,Cluster", 1): "t.csv:3: the header has two columns named cluster",
	} {
		_, err := run(t, "t.csv", "Jobs\n\n"+text)
		require.ErrorContains(t, err, want)
	}
}

func TestClusterIsTheQueueOfAFileThatAlsoHasAColumnQueue(t *testing.T) {
	schedule := mustRun(t, fleet, "t.csv", "timestamp,duration,num_gpus,queue,cluster\n2027-01-05,1,1,batch,6214e9\n")
	require.Equal(t, "6214e9", schedule.Report().Waits[0].Queue)
	require.Len(t, schedule.Warnings(), 1)
	require.Contains(t, schedule.Warnings()[0], "ignored the column queue")
}

func TestDatesAsPeopleWriteThem(t *testing.T) {
	const hour = 3600
	trace := func(date string) string {
		return "timestamp,duration,num_gpus,queue\n2027-01-04 00:00:00,1,1,q\n\"" + date + "\",1,1,q\n"
	}
	for seconds, dates := range map[float64][]string{
		24 * hour: {
			"5 Jan 2027", "05-jan-2027", "January 5, 2027", "Tuesday, 5th January 2027", "2027-01-05", "2027/1/5", "2027.01.05",
			"05.01.2027", "20270105", "5 Jan 2027 12:00 AM",
		},
		37.5 * hour: {
			"5 Jan 2027 13:30", "Jan 5, 2027, 1:30:00 pm", "Jan 5, 2027 at 1:30\u202fPM", "Tue, 05 Jan 2027 13:30:00 GMT",
			"2027-01-05 13:30:00 UTC", "2027-01-05T14:30+01:00", "2027-01-05 08:30:00 -0500", "2027-01-05 15:30:00+02", "1799155800",
		},
		33*hour + 0.25: {"2027-1-5 9:00:00.25", "2027-01-05T09:00:00.250Z"},
	} {
		for _, date := range dates {
			require.Contains(t, rows(t, "t.csv", trace(date)), fmt.Sprintf(",%.3f,%.3f\n", seconds, seconds+1), date)
		}
	}
	for _, date := range []string{"05/01/2027", "05-01-2027", "05-Jan-27", "30 Feb 2027", "2027-01-05 09:00 CST", "46392.375", ""} {
		_, err := run(t, "t.csv", trace(date))
		require.ErrorContains(t, err, fmt.Sprintf("t.csv:3: timestamp: %q is not a time", date))
	}
}

// durationsTrace has a job for each duration.
func durationsTrace(separator string, durations ...string) string {
	text := "timestamp,duration,num_gpus,queue\n"
	text = strings.ReplaceAll(text, ",", separator)
	for _, duration := range durations {
		text += strings.Join([]string{"2027-01-05", `"` + duration + `"`, "1", "q\n"}, separator)
	}
	return text
}

func TestNumbersAndDurationsThatLeaveNoDoubt(t *testing.T) {
	for _, c := range []struct {
		separator string
		durations []string
		first     string
	}{
		{",", []string{"7.200"}, "7.200"},
		{",", []string{"7,200.5"}, "7200.500"},
		{",", []string{"7,200", "0.5"}, "7200.000"},
		{";", []string{"7,2"}, "7.200"},
		{";", []string{"0.200"}, "0.200"},
		{";", []string{"1234.200"}, "1234.200"},
		{";", []string{"1.007.200"}, "1007200.000"},
		{";", []string{"7.200,5"}, "7200.500"},
		{";", []string{"7.200", "20,5"}, "7200.000"},
		{";", []string{"7.200", "20.5"}, "7.200"},
		{";", []string{"7\u00a0200,125"}, "7200.125"},
		{",", []string{"7'200"}, "7200.000"},
		{",", []string{"2:00:00"}, "7200.000"},
		{",", []string{"1-00:00:01"}, "86401.000"},
		{";", []string{"1d1.5h"}, "91800.000"},
	} {
		first := strings.Split(rows(t, "t.csv", durationsTrace(c.separator, c.durations...)), "\n")[1]
		require.True(t, strings.HasSuffix(first, ",0.000,"+c.first), "%v gave %s", c, first)
	}
}

func TestAnAmbiguousNumberIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		durationsTrace(";", "7.200", "60"):                        `t.csv:2: duration: "7.200" is ambiguous`,
		durationsTrace("\t", "7.200"):                             "write 7200 or 7.2000",
		durationsTrace(";", "7,200"):                              `"7,200" is ambiguous`,
		durationsTrace(",", "7,200"):                              `"7,200" is ambiguous`,
		durationsTrace(";", "1.5", "1,5", "7.200"):                `t.csv:4: duration: "7.200" is ambiguous`,
		durationsTrace(",", "10:30"):                              `"10:30" is not a time`,
		"timestamp;duration;num_gpus;queue\n2027-01-05;1;1.000;q": `num_gpus: "1.000" is ambiguous`,
	} {
		_, err := run(t, "t.csv", text)
		require.ErrorContains(t, err, want)
	}
}

// oneEach lets an owner run one of the tests' jobs at a time.
const oneEach = `
- {kind: Cluster, name: a, nodes: [{resources: {nvidia.com/gpu: 8}}]}
- {kind: Queue, name: lab, userMax: {nvidia.com/gpu: 1}}`

func TestOwnersReachTheScheduler(t *testing.T) {
	const want = scheduleHeader + "1,1,a,a-0,0.000,10.000\n2,1,a,a-0,10.000,20.000\n3,1,a,a-0,0.000,10.000\n"
	const csv = "timestamp,duration,num_gpus,queue,owner\n2027-01-05,10,1,lab,@ana\n2027-01-05,10,1,lab,'@ana\n2027-01-05,10,1,lab,bo\n"
	require.Equal(t, want, rowsOf(t, mustRun(t, oneEach, "t.csv", csv)))
	sacct := sacctHeader
	for i, user := range []string{"ana", "ana", "bo"} {
		sacct += fmt.Sprintf("%d|2027-01-05T09:00:00|00:00:10|cpu=1,gres/gpu=1,node=1|lab|%s|UNLIMITED\n", i+1, user)
	}
	require.Equal(t, want, rowsOf(t, mustRun(t, oneEach, "t.sacct", sacct)))
}

func TestAJobEndsAtItsTimeLimit(t *testing.T) {
	for limit, end := range map[string]string{
		"90": "90", "1m30s": "90", "0:01:30": "90", "": "100", "0": "100", "-1": "100", "UNLIMITED": "100", "2d": "100",
	} {
		text := "timestamp,duration,num_gpus,queue,Time Limit\n2027-01-05,100,1,q," + limit
		require.Contains(t, rows(t, "t.csv", text), ",0.000,"+end+".000\n", limit)
	}
	_, err := run(t, "t.csv", "timestamp,duration,num_gpus,queue,time_limit\n2027-01-05,100,1,q,long")
	require.ErrorContains(t, err, `t.csv:2: time_limit: "long" is not a time limit`)
}

// The first job needs 150 s after its restart, and has a limit of 100 s. The third wants its room before or after that is up.
func TestARestartMayTakeAJobPastItsTimeLimit(t *testing.T) {
	for _, submit := range []string{"02:00", "02:10", "02:20"} {
		schedule := mustRun(t, fleet, "t.csv", "timestamp,duration,num_gpus,queue,time_limit\n2027-01-05 00:00:00,100,16,other,100\n"+
			"2027-01-05 00:00:10,20,8,6214e9,\n2027-01-05 00:"+submit+",20,8,6214e9,\n")
		scores := schedule.Scores()
		seconds := 16*(100+60*float64(scores.Preemptions)) + 2*8*20
		require.InDelta(t, seconds/3600, scores.GPUHours, 0.001, submit)
		require.Equal(t, new(0.0), scores.EntitledP99Wait, submit)
	}
}

// A job that waits from 2:15 has the scheduler stop the first one for its limit, before the last job claims its room.
func TestAJobThatWasStoppedAtItsLimitStillDoesAllItsWork(t *testing.T) {
	got := rows(t, "t.csv", "timestamp,duration,num_gpus,queue,time_limit\n2027-01-05 00:00:00,100,16,other,100\n"+
		"2027-01-05 00:00:10,20,8,6214e9,\n2027-01-05 00:02:15,20,8,other,\n2027-01-05 00:02:20,20,8,6214e9,\n")
	require.Contains(t, got, "1,2,a,a-0,30.000,180.000\n")
	require.Regexp(t, `\n4,1,.*,180.000,200.000\n`, got)
}

func TestBadPodSets(t *testing.T) {
	for cell, want := range map[string]string{
		"2":                             `t.csv:2: pod_sets: "2" is not a pod set`,
		"0 x cpu=1":                     "is not a pod set",
		"1 x cpu=many":                  "is not a pod set",
		"1 x cpu=1 cpu=2":               "is not a pod set",
		"1 x nvidia.com/gpu=8 +":        "is not a pod set",
		"1 x nvidia.com/gpu=1e99999999": "is not a pod set",
		"2 x nvidia.com/gpu=8":          "num_gpus is 8, but pod_sets has 16 GPUs; make them agree, or empty pod_sets",
	} {
		_, err := run(t, "t.csv", "timestamp,duration,num_gpus,queue,pod_sets\n2027-01-05,1,8,q,"+cell)
		require.ErrorContains(t, err, want)
	}
}
