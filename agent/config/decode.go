package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"okenode/probes/host"
	"okenode/probes/result"
	"okenode/probes/settings"
	"okenode/probes/yamldoc"
)

// maxNodes is the limit on a config's keys and values, with its aliases written out.
const maxNodes = 12_000

// commandArgument matches the keys whose text is not trimmed: a space may be all of an argument.
var commandArgument = regexp.MustCompile(`\.command\[[1-9]\d*\]$`)

// meansAllIfUnset holds the lists that narrow a choice, with the remedy for an empty one. A template that
// has found nothing writes an empty list or no value, and that must not widen the choice to everything.
var meansAllIfUnset = map[string]string{
	"storage.disks": "list the serials to use, remove the key to use every local disk, " +
		"or write storage.expectedDisks: 0 to use none",
}

// lowerCaseMaps are the maps whose keys are okenode's own names, which may be written in any case.
var lowerCaseMaps = []string{"steps", "health.checks"}

// load reads a config file. The error is for one that cannot be parsed at all; the collector has the other mistakes.
func load(file string, optional bool) (*Config, error) {
	collector := settings.NewCollector(file)
	c := &Config{collector: collector, Sources: collector.Sources, misspelt: map[string]bool{}}
	data, err := host.ReadFile(file, yamldoc.MaxSize)
	if optional && errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err != nil {
		cause := cmp.Or(errors.Unwrap(err), err) // without the path, which is the source
		message := fmt.Sprintf("cannot be read: %v", cause)
		if errors.Is(err, fs.ErrPermission) {
			message += "; run it with sudo"
		}
		return nil, Mistakes{{Source: file, Message: message}}
	}
	root, err := yamldoc.Parse(data, maxNodes)
	if err != nil {
		return nil, Mistakes{syntaxMistake(file, err)}
	}
	if root != nil {
		c.decode(root, "", field{value: reflect.ValueOf(c).Elem()})
	}
	return c, nil
}

func syntaxMistake(file string, err error) settings.Mistake {
	if at, ok := errors.AsType[*host.LineError](err); ok && at.Line > 0 {
		return settings.Mistake{Source: fmt.Sprintf("%s:%d", file, at.Line), Message: result.Redact(at.Problem)}
	}
	return settings.Mistake{Source: file, Message: err.Error()}
}

// decode does the YAML library's job, except that it goes on after a mistake and records each value's line.
func (c *Config) decode(n *yaml.Node, key string, f field) {
	n = followAlias(n)
	if key != "" && !c.collector.Given(key) {
		c.recordLine(key, n.Line)
	}
	kind := f.value.Kind()
	switch {
	case n.Kind == yaml.ScalarNode && commandArgument.MatchString(key):
		f.value.SetString(n.Value)
	case meansAllIfUnset[key] != "" && isEmpty(n):
		c.collector.Report(key, "is empty; "+meansAllIfUnset[key])
	case isNull(n):
		// A required key that a template has left empty counts as given, so that its parser says what to write.
		if !slices.Contains(requiredKeys, key) {
			delete(c.Sources, key)
		}
	case kind == reflect.Struct || kind == reflect.Map:
		c.decodeSection(n, key, f)
	case kind == reflect.Slice:
		c.decodeList(n, key, f)
	case n.Kind != yaml.ScalarNode:
		c.collector.Report(key, "is a list or a section; write one value, in quotes if it has brackets or a colon")
	default:
		c.assign(key, f, n.Value)
	}
}

func (c *Config) recordLine(key string, line int) {
	c.Sources[key] = fmt.Sprintf("%s:%d", c.collector.File, line)
}

func (c *Config) decodeList(n *yaml.Node, key string, list field) {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n} // one item may stand for a list of it
	}
	list.value.Set(reflect.MakeSlice(list.value.Type(), len(items), len(items)))
	for i, item := range items {
		c.decode(item, fmt.Sprintf("%s[%d]", key, i), field{value: list.value.Index(i)})
	}
}

// decodeSection fills a struct or a map.
func (c *Config) decodeSection(n *yaml.Node, sectionKey string, section field) {
	isMap := section.value.Kind() == reflect.Map
	firstLine := map[string]int{}
	for _, p := range c.pairs(n, sectionKey) {
		name, line := strings.TrimSpace(p.key.Value), p.key.Line
		if slices.Contains(lowerCaseMaps, sectionKey) {
			name = strings.ToLower(name)
		}
		target, known := fieldFor(section, name)
		key := child(sectionKey, target.name)
		c.recordLine(key, line)
		switch {
		case c.collector.Full():
			return
		case !known:
			c.reportUnknownKey(sectionKey, section, name, p.value)
		case firstLine[key] > 0:
			c.collector.Report(key, fmt.Sprintf("is already set on line %d; keep one of the two", firstLine[key]))
		default:
			firstLine[key] = line
			c.decode(p.value, key, target)
			if isMap {
				c.storeInMap(section, target, key, line)
			}
		}
	}
}

// fieldFor returns a struct's field, or a new element for a map.
func fieldFor(section field, name string) (f field, known bool) {
	if section.value.Kind() == reflect.Map {
		return field{name: name, tag: section.tag, value: reflect.New(section.value.Type().Elem()).Elem()}, true
	}
	if f, known = findField(section.value, name); known {
		return f, true
	}
	return field{name: name}, false
}

func (c *Config) storeInMap(section, element field, key string, line int) {
	choices := section.tag.Get("oneof")
	leftEmpty := element.value.IsZero() && !c.collector.HasMistake(key)
	if choices != "" && leftEmpty {
		c.recordLine(key, line)
		c.collector.Report(key, "has no value; write one of "+strings.ReplaceAll(choices, " ", ", "))
	}
	if section.value.IsNil() {
		section.value.Set(reflect.MakeMap(section.value.Type()))
	}
	section.value.SetMapIndex(reflect.ValueOf(element.name), element.value)
}

func (c *Config) reportUnknownKey(sectionKey string, section field, name string, value *yaml.Node) {
	_, hasCommand := findField(section.value, "command")
	if hasCommand && isNull(value) {
		// In {command: login, -p, PASSWORD} each argument is a key, which must not be shown.
		if !c.collector.HasMistake(sectionKey) {
			c.collector.Report(sectionKey,
				"has a word that is not a key; write the command as a list: command: [PROGRAM, ARGUMENT]")
		}
		return
	}
	meant, advice := suggest(sectionKey, name, section.value)
	for _, key := range meant {
		c.misspelt[key] = true
	}
	c.collector.Report(child(sectionKey, name), "is not a key; "+advice)
}

type pair struct{ key, value *yaml.Node }

// pairs returns a section's own keys and values, and then those that its merge key (<<) adds.
func (c *Config) pairs(n *yaml.Node, sectionKey string) []pair {
	if n.Kind != yaml.MappingNode {
		c.collector.Report(sectionKey,
			"is not a section; write `key: value` lines, indented, with a space after each colon")
		return nil
	}
	var all []pair
	var merged []*yaml.Node
	have := map[string]bool{}
	for nodes := range slices.Chunk(n.Content, 2) {
		key, value := followAlias(nodes[0]), followAlias(nodes[1])
		switch {
		case key.Tag != "!!merge":
			all = append(all, pair{key, nodes[1]})
			have[key.Value] = true
		case value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		default:
			merged = append(merged, value)
		}
	}
	for _, from := range merged {
		for _, p := range c.pairs(followAlias(from), sectionKey) {
			if !have[p.key.Value] {
				all = append(all, p)
				have[p.key.Value] = true
			}
		}
	}
	return all
}

// followAlias is safe to repeat: yamldoc has made sure that aliases do not multiply without end.
func followAlias(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Tag == "!!null" }

func isEmpty(n *yaml.Node) bool {
	isEmptyList := n.Kind == yaml.SequenceNode && len(n.Content) == 0
	return isNull(n) || isEmptyList
}
