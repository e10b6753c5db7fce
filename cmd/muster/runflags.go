package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster-sched/muster/proto/musterv1"
)

// sizeFlags has the resource of each flag that gives a pod's size.
var sizeFlags = map[string]string{"cpu": "cpu", "memory": "memory", "gpus": "nvidia.com/gpu"}

// A jobOfFlags is the job that the flags of `run` describe. Those that map to a field write it themselves.
type jobOfFlags struct {
	cmd                    *cobra.Command
	doc                    *musterv1.Job
	least, tasks, parallel *int32
	labels, env            *[]string
	console                *console
}

func jobFlags(cmd *cobra.Command) *jobOfFlags {
	set := &musterv1.PodSet{Resources: map[string]string{}}
	job := &musterv1.Job{PodSets: []*musterv1.PodSet{set}}
	f, flags := &jobOfFlags{cmd: cmd, doc: job}, cmd.Flags()
	flags.StringVar(&job.Name, "name", "", "the job's `NAME` (default: a random one)")
	flags.StringVarP(&job.Queue, "queue", "q", "default", "the `QUEUE` to wait in; a token that may use only one needs none")
	set.Count = flags.Int32P("pods", "n", 1, "the number of `PODS`")
	f.least = flags.Int32("min", 0, "start with as few as `N` pods if no more fit (default: all)")
	flags.StringVar(&set.Image, "image", "", "the container `IMAGE`")
	job.MaxClusters = flags.Int32("max-clusters", 1, "split the pods over at most `N` clusters")
	flags.StringVar(&job.Cluster, "cluster", "", "run only in this `CLUSTER`")
	flags.String("cpu", "", "`CORES`, such as 4 or 500m")
	flags.String("memory", "", "`BYTES`, such as 16Gi")
	flags.String("gpus", "", "`N` GPUs")
	flags.StringSliceVar(&set.GpuModels, "gpu-model", nil, "take the first of these `MODELS` that has room, as in h100,a100; may be repeated")
	flags.StringVar(&job.TimeLimit, "time", "", "the time limit of each attempt, a `DURATION` such as 90m or 2d")
	flags.Int32Var(&job.Priority, "priority", 0, "in its queue, a higher `N` goes first")
	flags.Int32Var(&job.Retries, "retries", 0, "try again up to `N` times if it fails")
	f.labels = flags.StringArrayP("label", "l", nil, "give the job this `LABEL=VALUE`; may be repeated")
	f.env = flags.StringArrayP("env", "e", nil, "set a variable as `NAME[=VALUE]`, or with only its name as it is set here; may be repeated")
	flags.Func("array", "run it as `N` tasks, each with its own $MUSTER_TASK", func(text string) error {
		tasks, err := strconv.ParseInt(text, 10, 32)
		if err != nil {
			return errors.New("give the number of tasks, which count from 0, as in --array 100 --parallel 5")
		}
		f.tasks = new(int32(tasks))
		return nil
	})
	f.parallel = flags.Int32("parallel", 0, "run at most `N` of those at once (default: all)")
	flags.StringVar(&job.Workdir, "workdir", "", "send this `DIR`, and start each pod in a copy of it")
	flags.StringVar(&set.Chdir, "chdir", "", "start in this `PATH`, which is there already; inside the workdir if it is relative")
	f.console = consoleFlags(cmd)
	flags.StringSliceVar(&job.After, "after", nil, "start once this `JOB` has succeeded; may be repeated")
	return f
}

// job returns the document, once the flags are parsed.
func (f *jobOfFlags) job(command []string) (_ *musterv1.Job, err error) {
	job, set, flags := f.doc, f.doc.GetPodSets()[0], f.cmd.Flags()
	// The job is named here, so that it can be found even if no answer comes.
	job.Name = cmp.Or(job.Name, "job-"+strings.ToLower(rand.Text()[:12]))
	set.Command, set.MinCount = command, ifGiven(f.cmd, "min", f.least)
	if !flags.Changed("queue") {
		job.Queue = "" // The brokers know the token's queues.
	}
	for flag, resource := range sizeFlags {
		if flags.Changed(flag) {
			set.Resources[resource] = flags.Lookup(flag).Value.String()
		}
	}
	if len(set.Resources) == 0 {
		set.Resources["cpu"] = "1"
	}
	if err := f.checkModels(); err != nil {
		return nil, err
	}
	if flags.Changed("array") {
		job.Array = &musterv1.Array{Count: f.tasks, Parallel: ifGiven(f.cmd, "parallel", f.parallel)}
	} else if flags.Changed("parallel") {
		return nil, errors.New("--parallel is for the tasks of an array; give --array N too")
	}
	if flags.Changed("after") && len(job.After) == 0 { // An unset shell variable must not start the job at once.
		return nil, errors.New("--after is empty; name a job")
	}
	if flags.Changed("workdir") && job.GetWorkdir() == "" {
		return nil, errors.New("--workdir is empty; name a folder")
	}
	f.console.fitToInput()
	if f.console.hasTerminal {
		job.Interactive = musterv1.InteractiveTerminal
	} else if f.console.hasInput {
		job.Interactive = musterv1.InteractiveStdin
	}
	job.Labels, err = parseLabels(*f.labels)
	if err != nil {
		return nil, err
	}
	set.Env, err = parseVariables(*f.env)
	return job, err
}

// checkModels also trims their names. What else is wrong with a name is for the brokers to say.
func (f *jobOfFlags) checkModels() error {
	set := f.doc.GetPodSets()[0]
	for i, model := range set.GpuModels {
		model = strings.TrimSpace(model)
		set.GpuModels[i] = model
		switch {
		case model == "":
			return errors.New("--gpu-model has an empty name; remove the comma, or name a model there")
		case strings.ContainsAny(model, "|; "): // Tables show a list as h100|a100.
			return fmt.Errorf("--gpu-model: %q is not one model; write short names with commas between them, as in h100,a100. "+
				"`muster get clusters` shows the models", model)
		}
	}
	switch gpus := set.Resources[sizeFlags["gpus"]]; {
	case !f.cmd.Flags().Changed("gpu-model"):
	case len(set.GpuModels) == 0: // An unset shell variable must not let the job take any model.
		return errors.New("--gpu-model is empty; name a model")
	case gpus == "" || gpus == "0":
		return errors.New("--gpu-model is for pods with GPUs; give --gpus N too")
	}
	return nil
}

func parseVariables(variables []string) (map[string]string, error) {
	env := map[string]string{}
	for _, variable := range variables {
		name, value, hasValue := strings.Cut(variable, "=")
		if !hasValue {
			value, hasValue = os.LookupEnv(name)
		}
		if !hasValue {
			return nil, fmt.Errorf("-e %s: there is no such variable here; export it, or write -e %[1]s=VALUE", name)
		}
		env[name] = value
	}
	return env, nil
}

// flagsOfFields has the flag that sets each field, or each that begins so. The first match counts.
var flagsOfFields = [][2]string{
	{"podSets[0].resources.nvidia.com/gpu", "--gpus"},
	{"podSets[0].resources.", "--"},
	{"podSets[0].count", "-n"},
	{"podSets[0].minCount", "--min"},
	{"podSets[0].env.", "-e "},
	{"podSets[0].chdir", "--chdir"},
	{"podSets[0].gpuModels", "--gpu-model"},
	{"podSets[0].", ""},
	{"workdir", "--workdir"},
	{"interactive", "-i and -t"},
	{"maxClusters", "--max-clusters"},
	{"queue", "-q"},
	{"labels.", "-l "},
	{"timeLimit", "--time"},
	{"priority", "--priority"},
	{"array.count", "--array"},
	{"array.parallel", "--parallel"},
	{"name", "--name"},
	{"retries", "--retries"},
	{"cluster", "--cluster"},
	{"after", "--after"},
}

// flagOf puts the field of a refusal in terms of the flag that made it.
func flagOf(field string) string {
	for _, pair := range flagsOfFields {
		if rest, matches := strings.CutPrefix(field, pair[0]); matches {
			return pair[1] + when(!strings.HasPrefix(rest, "["), rest)
		}
	}
	return field
}
