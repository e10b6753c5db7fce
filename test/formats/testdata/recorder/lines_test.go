package simulation

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	"github.com/muster-sched/muster/federation"
	"github.com/muster-sched/muster/internal/document"
	"github.com/muster-sched/muster/proto/logv1"
	"github.com/muster-sched/muster/proto/musterv1"
)

// The scripts and the workload are lines of actions, with "; " between the actions. An action is a verb and its argument.
//
//	let NAME TEXT   defines $NAME for the lines below.
//	((TEXT))*N      repeats the text, with each % replaced by the number of the repetition.
//	<A|B|C>         is a choice, and may be nested. A script plays every combination, and a seed draws one.
//
// A line that starts with a space continues the one above, and a line that starts with # is a comment.
var (
	continuation = regexp.MustCompile(`\n +`)
	variable     = regexp.MustCompile(`\$[a-zA-Z]+`)
	repetition   = regexp.MustCompile(`\(\((.*?)\)\)\*(\d+)`)
	innerChoice  = regexp.MustCompile(`<[^<>]*>`)
)

func readLines(path string) (lines []string) {
	values := map[string]string{}
	for line := range strings.Lines(continuation.ReplaceAllString(string(must(os.ReadFile(path))), " ")) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		line = variable.ReplaceAllStringFunc(line, func(name string) string {
			if values[name] == "" {
				panic(path + " does not define " + name)
			}
			return values[name]
		})
		line = repetition.ReplaceAllStringFunc(line, repeat)
		if definition, defines := strings.CutPrefix(line, "let "); defines {
			name, text, _ := strings.Cut(definition, " ")
			values["$"+name] = text
		} else {
			lines = append(lines, line)
		}
	}
	return lines
}

func repeat(match string) string {
	parts := repetition.FindStringSubmatch(match)
	var text strings.Builder
	for i := range must(strconv.Atoi(parts[2])) {
		text.WriteString(strings.ReplaceAll(parts[1], "%", strconv.Itoa(i)))
	}
	return text.String()
}

// expand returns the line with each alternative of one choice, or nil if no choice is left.
func expand(line string) (lines []string) {
	at := innerChoice.FindStringIndex(line)
	if at == nil {
		return nil
	}
	for alternative := range strings.SplitSeq(line[at[0]+1:at[1]-1], "|") {
		lines = append(lines, line[:at[0]]+alternative+line[at[1]:])
	}
	return lines
}

// A player turns lines into commands. Scripts and seeds each add verbs of their own.
type player struct {
	view  func() *federation.View
	send  func(*logv1.Command)
	verbs map[string]func(argument string)
}

// play knows these verbs itself:
//
//	as COMMAND        has the line's later files and commands start from these fields, such as the owner.
//	apply DOCUMENTS   submits a file, with " --- " between its documents.
//	do COMMAND        sends a command as it is written.
func (p *player) play(line string) {
	envelope := new(logv1.Command)
	for action := range strings.SplitSeq(line, "; ") {
		verb, argument, _ := strings.Cut(strings.TrimSpace(action), " ")
		command := proto.CloneOf(envelope)
		switch verb {
		case "":
		case "as":
			envelope = parse(argument, new(logv1.Command))
		case "apply":
			proto.Merge(command, &logv1.Command{Op: &logv1.Command_Submit{Submit: &logv1.Submit{Documents: documents(argument)}}})
			p.send(command)
		case "do":
			proto.Merge(command, parse(argument, new(logv1.Command)))
			p.send(command)
		default:
			if p.verbs[verb] == nil {
				panic("no such verb: " + action)
			}
			p.verbs[verb](argument)
		}
	}
}

func documents(text string) []*musterv1.Document {
	file, err := document.Read("the line", strings.NewReader(strings.ReplaceAll(text, " --- ", "\n---\n")))
	if err != nil {
		panic(fmt.Sprintf("%v in %.500s", err, text))
	}
	return file.Documents
}

func parse[M proto.Message](text string, message M) M {
	data, err := yaml.YAMLToJSON([]byte(text))
	if err == nil {
		err = protojson.Unmarshal(data, message)
	}
	if err != nil {
		panic(fmt.Sprintf("%v in %.500s", err, text))
	}
	return message
}

func (p *player) jobs() (ids []federation.JobID) {
	for id := range must(p.view().Select("", new(musterv1.JobSelector), 0)) {
		ids = append(ids, id)
	}
	return ids
}
