package kube

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/muster-sched/muster/internal/podspec"
	"github.com/muster-sched/muster/proto/logv1"
)

// A pod gets its workdir in an empty volume. An init container unpacks the archive there, and reads it from its standard input, to
// which the agent attaches. So the pod needs no way to reach the agent. That container has the job's own image, so that the files
// belong to the user who will use them.

const (
	workdirVolume, workdirPath = "muster-workdir", "/muster/workdir"
	// With a helper image, another init container first copies Muster's program here.
	helperVolume, helperPath = "muster-helper", "/muster/helper"

	unpackContainer, helperContainer = "muster-unpack", "muster-helper"
	// So many pods of one piece are sent their archives at once. A bound for the whole cluster would let one piece hold up all.
	unpacksAtOnce = 8
)

// setFolder has a pod's main container start in its chdir or its workdir.
func (w *worker) setFolder(spec *corev1.PodSpec, p *trackedPod) {
	main := &spec.Containers[0]
	if w.piece.GetWorkdir() == "" {
		main.WorkingDir = cmp.Or(p.Folder(""), main.WorkingDir)
		return
	}
	if p.Set.GetChdir() != "" || main.WorkingDir == "" {
		main.WorkingDir = p.Folder(workdirPath)
	}
	mount := addVolume(spec, workdirVolume, workdirPath)
	main.VolumeMounts = append(main.VolumeMounts, mount)
	main.Env = slices.Insert(main.Env, 0, corev1.EnvVar{Name: "MUSTER_WORKDIR", Value: workdirPath})

	unpack := initLike(main, unpackContainer, main.Image, mount)
	unpack.Command = []string{"tar", "-xzmof", "-", "-C", workdirPath}
	unpack.ImagePullPolicy, unpack.Stdin, unpack.StdinOnce = main.ImagePullPolicy, true, true
	first := []corev1.Container{unpack}
	if image := w.backend.cfg.Settings.HelperImage; image != "" {
		first = withHelper(spec, unpack, image)
	}
	spec.InitContainers = append(first, spec.InitContainers...)
}

// withHelper returns the init containers with which Muster's own program does the unpacking, for an image that may have no tar.
func withHelper(spec *corev1.PodSpec, unpack corev1.Container, image string) []corev1.Container {
	mount, program := addVolume(spec, helperVolume, helperPath), path.Join(helperPath, "muster")
	install := initLike(&spec.Containers[0], helperContainer, image, mount)
	install.Command = []string{"muster", "pod-helper", "install", program}
	unpack.Command = []string{program, "pod-helper", "unpack", workdirPath}
	unpack.VolumeMounts = append(unpack.VolumeMounts, mount)
	return []corev1.Container{install, unpack}
}

func addVolume(spec *corev1.PodSpec, name, at string) corev1.VolumeMount {
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: new(corev1.EmptyDirVolumeSource)}})
	return corev1.VolumeMount{Name: name, MountPath: at}
}

// initLike returns an init container that passes the same policies and quotas as the main one, and makes the pod no larger.
func initLike(main *corev1.Container, name, image string, mount corev1.VolumeMount) corev1.Container {
	withoutDevices := func(all corev1.ResourceList) corev1.ResourceList {
		all = all.DeepCopy()
		maps.DeleteFunc(all, func(name corev1.ResourceName, _ resource.Quantity) bool { return strings.Contains(string(name), "/") })
		return all
	}
	return corev1.Container{
		Name: name, Image: image, VolumeMounts: []corev1.VolumeMount{mount},
		Env:                      []corev1.EnvVar{{Name: podspec.VisibleDevices, Value: "void"}},
		Resources:                corev1.ResourceRequirements{Requests: withoutDevices(main.Resources.Requests), Limits: withoutDevices(main.Resources.Limits)},
		SecurityContext:          main.SecurityContext.DeepCopy(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// fetchWorkdir has the cluster's cache hold the piece's archive, if it has one. It gives up once the piece is halted.
func (w *worker) fetchWorkdir(ctx context.Context) *logv1.Outcome {
	if w.piece.GetWorkdir() == "" {
		return nil
	}
	fetching, cancel := context.WithCancel(ctx)
	defer cancel()
	fetched := make(chan error, 1)
	go func() {
		archive, err := w.backend.cfg.Archives.Open(fetching, w.piece)
		if err == nil {
			err = archive.Close()
		}
		fetched <- err
		w.wake.notify()
	}()
	w.poll(ctx, func() bool { return len(fetched) > 0 || w.halted != nil })
	cancel()
	return w.outcomeOfCalls(<-fetched)
}

// startUnpackers sends the archive to each pod that has begun to wait for it. The caller holds the mutex.
func (w *worker) startUnpackers(ctx context.Context) {
	if w.piece.GetWorkdir() == "" {
		return
	}
	isWaiting := func(s corev1.ContainerStatus) bool { return s.Name == unpackContainer && s.State.Running != nil }
	for _, p := range w.pods {
		if view := p.view; !p.sendingWorkdir && view != nil && slices.ContainsFunc(view.status.InitContainerStatuses, isWaiting) {
			p.sendingWorkdir = true
			w.backend.goroutines.Go(func() { w.sendWorkdir(ctx, view) })
		}
	}
}

// sendWorkdir tries until it has attached. If the stream breaks off after that, the init container fails, and the pod with it.
func (w *worker) sendWorkdir(ctx context.Context, view *podView) {
	select {
	case w.unpacking <- struct{}{}:
		defer func() { <-w.unpacking }()
	case <-ctx.Done():
		return
	}
	retryForever(ctx, w.backend.cfg.Log, "send pod "+view.Name+" its workdir", func() error {
		archive, err := w.backend.cfg.Archives.Open(ctx, w.piece)
		if err != nil {
			return err
		}
		defer archive.Close()
		input := newGzipReader(archive)
		defer input.Close()
		err = w.backend.api.stream(ctx, view, unpackContainer, nil, remotecommand.StreamOptions{Stdin: input, Stderr: io.Discard})
		if input.wasRead.Load() {
			return nil
		}
		return cmp.Or(err, errors.New("the container has read nothing"))
	})
}

// A gzipReader reads an archive in gzip's format, without compressing it. Unlike tar's, that has an end, so the init container fails if
// it gets less than all.
type gzipReader struct {
	*io.PipeReader
	wasRead atomic.Bool
}

func newGzipReader(archive *os.File) *gzipReader {
	reader, writer := io.Pipe()
	go func() {
		zip, _ := gzip.NewWriterLevel(writer, gzip.NoCompression) // This fails only for a wrong level.
		_, err := io.Copy(zip, archive)
		if err == nil {
			err = zip.Close()
		}
		writer.CloseWithError(err)
	}()
	return &gzipReader{PipeReader: reader}
}

func (z *gzipReader) Read(into []byte) (int, error) {
	z.wasRead.Store(true)
	return z.PipeReader.Read(into)
}

// unpackOutcome returns that of a pod whose init container for the workdir has failed.
func (p *trackedPod) unpackOutcome(exit *corev1.ContainerStateTerminated) *logv1.Outcome {
	if exit.Reason == "StartError" {
		return p.outcome(logv1.Outcome_PodFailed, "cannot unpack its workdir, which takes tar in its image, or an agent with --helper-image: %s", exit.Message)
	}
	// The stream has broken off, or the node is short of disk.
	return p.outcome(logv1.Outcome_Refused, "could not unpack its workdir: %s: %s", exit.Reason, exit.Message)
}
