// Package gpumodel finds the short name of a GPU's model, such as "a100", in what drivers, labellers and clouds call the GPU.
//
// Agents, clients and the leader use it before anything is logged. Apply must not, since the names change as products come.
package gpumodel

import (
	"regexp"
	"slices"
	"strings"
)

var (
	validName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

	// gres matches a generic resource of Slurm's, as in gpu:a100:8(S:0-1), and gresOfAnyType one that has only a count.
	gres          = regexp.MustCompile(`^(?:gres[/:])?gpu:([^:(=]*)`)
	gresOfAnyType = regexp.MustCompile(`^(?:gres[/:])?gpu:\d+(?:\(.*)?$`)

	word = regexp.MustCompile(`[a-z0-9]+`)
	// filler matches the words that tell no GPU from another.
	filler = regexp.MustCompile(`^(nvidia|amd|intel|google|aws|habana|corporation|r|tm|tesla|geforce|grid|instinct|` +
		`data|center|gpu|graphics|device|accelerator|generation|blackwell|edition|podslice|slice)$`)
	// detail matches those that tell the variants of one model apart: by memory, form or virtual profile.
	detail = regexp.MustCompile(`^(\d+(gb?|gib|[qc])|hbm\de?|sxm\d*|pcie|nvl\d*|nvlink|oam|dgxs|fhhl|ls|ac|mega|vws|vf|server|workstation|maxq)$`)

	// known matches the names of the usual families.
	known = regexp.MustCompile(`^(g?[bh]\d{2,3}|[aklmptv]\d{1,3}[gs]?|mi\d+[a-z]?|(rtx|gtx|quadro|radeon|tpu|gaudi|trainium|inferentia).*)$`)
)

// A rewrite replaces what matches a pattern.
type rewrite struct {
	pattern *regexp.Regexp
	with    string
}

func rewriteAll(text string, rewrites []rewrite) string {
	for _, r := range rewrites {
		text = r.pattern.ReplaceAllString(text, r.with)
	}
	return text
}

// spellings make words of a product's name in the same way, however it was typed.
var spellings = []rewrite{
	{regexp.MustCompile(`(\d) (gi?b)\b`), "$1$2"},
	{regexp.MustCompile(`(with.)?max.q(.design)?`), "maxq"},
	{regexp.MustCompile(`radeon.instinct`), ""},
	{regexp.MustCompile(`([rg]tx)(a?\d)`), "$1 $2"},
	{regexp.MustCompile(`(\d)(ti|ada|super)\b`), "$1 $2"},
	// A virtual GPU has letters for its board, as in H100XM-80C, and perhaps a number of MIG slices, as in H100L-1-12C.
	{regexp.MustCompile(`([ahv]100)(?:dx?|xm?|l)([^a-z]|$)`), "$1$2"},
	{regexp.MustCompile(`[-_]\d[-_](\d+c)\b`), " $1"},
	{regexp.MustCompile(`a100.pg509.\d+`), "a100 sxm4"},
}

// families give each member of a family the same form of name.
var families = []rewrite{
	{regexp.MustCompile(`^(a\d{4}|[2-5]0[5-9]0(-ti)?)$`), "rtx-$1"},
	{regexp.MustCompile(`^(gaudi|trainium|inferentia)-(\d)$`), "$1$2"},
}

// otherNames has the names that no rule gives. Those that map to nothing are no model.
var otherNames = map[string]string{
	"mi250x-mi250": "mi250x",
	"mi325":        "mi325x",
	"hl-205":       "gaudi",
	"gaudi-hl-205": "gaudi",
	"hl-225":       "gaudi2",
	"hl-325":       "gaudi3",
	"hl-325l":      "gaudi3",
	"tpu-v5-lite":  "tpu-v5e",
	"n-a":          "",
	"none":         "",
	"unknown":      "",
}

// IsValid reports whether the brokers take a name for a model.
func IsValid(name string) bool { return validName.MatchString(name) }

// Name returns the model of a product, or nothing if the text names none.
func Name(product string) string {
	name, _ := parse(product)
	return name
}

// parse also reports whether the product is only some of the model's GPUs, as those with 80 GB are.
func parse(product string) (name string, isVariant bool) {
	text := strings.ToLower(strings.TrimSpace(product))
	if gresOfAnyType.MatchString(text) {
		return "", false
	}
	if match := gres.FindStringSubmatch(text); match != nil {
		text = match[1]
	}
	words := slices.DeleteFunc(word.FindAllString(rewriteAll(text, spellings), -1), filler.MatchString)
	all := len(words)
	if i := slices.IndexFunc(words, func(w string) bool { return w == "mig" || w == "shared" }); i >= 0 {
		words = words[:i]
	}
	words = slices.DeleteFunc(words, detail.MatchString)

	name = rewriteAll(strings.Join(words, "-"), families)
	if other, ok := otherNames[name]; ok {
		name = other
	}
	if !IsValid(name) {
		return "", false
	}
	return name, len(words) < all
}
