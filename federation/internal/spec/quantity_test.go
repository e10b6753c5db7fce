package spec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	kube "k8s.io/apimachinery/pkg/api/resource"
	"pgregory.net/rapid"

	"github.com/muster-sched/muster/federation/internal/resource"
	"github.com/muster-sched/muster/federation/internal/spec"
)

func TestAmount(t *testing.T) {
	for _, c := range []struct {
		name, text string
		want       int64
	}{
		{"cpu", "4", 4000},
		{"cpu", "0.5", 500},
		{"cpu", ".5", 500},
		{"cpu", "500m", 500},
		{"cpu", "0.0001", 1},
		{"memory", "16Gi", 16 << 30},
		{"memory", "1.5G", 1_500_000_000},
		{"memory", "1e9", 1e9},
		{resource.GPU, "8.0", 8},
	} {
		got, err := spec.Amount(c.name, c.text)
		require.NoError(t, err)
		assert.Equal(t, c.want, got, "%s %s", c.text, c.name)
	}
}

func TestAmountRefuses(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"cpu", "", "not a quantity"},
		{"memory", "Gi", "not a quantity"},
		{"memory", "16GB", "not a quantity"},
		{"cpu", "0,5", "not a quantity"},
		{"cpu", "1e999999999", "not a quantity"},
		{"cpu", "-1", "negative"},
		{"cpu", "1e16", "too large"},
		{"memory", "100Ei", "too large"},
		{"memory", "9223372036854775808", "too large"},
		{"memory", "512m", "write 512Mi"},
		{resource.GPU, "0.5", "whole number"},
	} {
		_, err := spec.Amount(c.name, c.text)
		assert.ErrorContains(t, err, c.want, "%s %s", c.text, c.name)
	}
}

func TestFormatIsReadBackExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.SampledFrom([]string{resource.CPU, resource.Memory, resource.GPU}).Draw(t, "name")
		amount := rapid.Int64Range(0, 1<<29).Draw(t, "amount") * rapid.SampledFrom([]int64{1, 1000, 1 << 10, 1e6, 1 << 20, 1 << 30}).Draw(t, "unit")
		got, err := spec.Amount(name, resource.Format(name, amount))
		require.NoError(t, err)
		require.Equal(t, amount, got)
	})
}

func TestTheStoredSpellingOfBytesIsThatOfKubernetes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unit := rapid.SampledFrom([]int64{1, 1e3, 1e6, 1e9, 1e12, 1e15, 1 << 10, 1 << 20, 1 << 30, 1 << 40, 1 << 50}).Draw(t, "unit")
		amount := unit * rapid.Int64Range(0, resource.Ceiling/unit).Draw(t, "units")
		format := kube.BinarySI
		if amount%(1<<20) != 0 && amount%1e6 == 0 {
			format = kube.DecimalSI
		}
		text := resource.Format(resource.Memory, amount)
		assert.Equal(t, kube.NewQuantity(amount, format).String(), text)
		assert.Equal(t, amount, resource.Read(resource.Memory, text))
	})
}
