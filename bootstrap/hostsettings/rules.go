package hostsettings

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"okenode/bootstrap/step"
	"okenode/probes/host"
)

// families name the programs FAMILY-save and FAMILY-restore.
var families = []string{"iptables", "ip6tables"}

const (
	// scriptPath holds the input of iptables-restore while that runs.
	scriptPath = host.RunDir + "/firewall.rules"
	accept     = "ACCEPT"
	// noPolicy is what iptables-save prints as the policy of a chain that is not built in.
	noPolicy = "-"
)

// table is one table of iptables-save's output.
type table struct {
	name   string
	chains []chain
}

type chain struct {
	name, policy string
	// rules are without their "-A CHAIN ".
	rules []string
}

func saveRules(ctx context.Context, h *host.Host, family string) (string, error) {
	program := h.Program(family + "-save")
	if program == "" {
		return "", nil
	}
	return h.Run(ctx, program)
}

func parseRules(saved string) []table {
	var tables []table
	for line := range strings.Lines(saved) {
		line = strings.TrimRight(line, "\n")
		if name, found := strings.CutPrefix(line, "*"); found {
			tables = append(tables, table{name: name})
			continue
		}
		fields := strings.SplitN(line, " ", 3)
		if len(tables) == 0 || len(fields) < 3 {
			continue
		}
		t := &tables[len(tables)-1]
		if name, found := strings.CutPrefix(fields[0], ":"); found {
			t.chains = append(t.chains, chain{name: name, policy: fields[1]})
			continue
		}
		i := slices.IndexFunc(t.chains, named(fields[1]))
		if fields[0] == "-A" && i >= 0 {
			t.chains[i].rules = append(t.chains[i].rules, fields[2])
		}
	}
	return tables
}

func named(name string) func(chain) bool { return func(c chain) bool { return c.name == name } }

// findChain returns a chain without a name if there is none.
func findChain(tables []table, tableName, chainName string) chain {
	for _, t := range tables {
		i := slices.IndexFunc(t.chains, named(chainName))
		if t.name == tableName && i >= 0 {
			return t.chains[i]
		}
	}
	return chain{}
}

// restrictive is false for a missing chain too: the kernel makes a built-in one with the policy ACCEPT.
func (c chain) restrictive() bool { return c.policy == "DROP" }

// kubernetes matches the chains of kube-proxy and the pod networks, which an earlier join leaves until a reboot.
var kubernetes = regexp.MustCompile(`\b(KUBE-|CNI-|FLANNEL-|CILIUM_|cali-)`)

// restoreScript returns the input for `iptables-restore --noflush` that adds what the join took away and
// is still missing, or "". No rule that is there now is removed or reordered.
func restoreScript(before, after, now string) string {
	afterTables, nowTables := parseRules(after), parseRules(now)
	var script strings.Builder
	for _, t := range parseRules(before) {
		var declarations, rules []string
		for _, was := range t.chains {
			if kubernetes.MatchString(was.name) {
				continue
			}
			left, current := findChain(afterTables, t.name, was.name), findChain(nowTables, t.name, was.name)
			lost := insertLostRules(was, left.rules, current.rules)
			// Declaring a chain that is not built in empties it, so only a missing one is declared.
			missing := was.policy == noPolicy && current.name == ""
			touchedByJoin := left.name == "" || len(lost) > 0
			needed := touchedByJoin || jumpLost(t, afterTables, was.name)
			chainLost := missing && needed
			openedByJoin := was.restrictive() && !left.restrictive()
			policyLost := openedByJoin && !current.restrictive()
			if chainLost || policyLost {
				declarations = append(declarations, fmt.Sprintf(":%s %s [0:0]\n", was.name, was.policy))
			}
			rules = append(rules, lost...)
		}
		if lines := slices.Concat(declarations, rules); len(lines) > 0 {
			fmt.Fprintf(&script, "*%s\n%sCOMMIT\n", t.name, strings.Join(lines, ""))
		}
	}
	return script.String()
}

// jumpLost reports whether the join took away a rule that leads to the chain.
func jumpLost(before table, after []table, target string) bool {
	for _, was := range before.chains {
		left := findChain(after, before.name, was.name)
		for _, rule := range was.rules {
			if strings.HasSuffix(rule, " "+target) && !slices.Contains(left.rules, rule) {
				return true
			}
		}
	}
	return false
}

// insertLostRules puts each lost rule ahead of the rules that used to follow it, so that an ACCEPT
// never ends up behind the final REJECT. It works backwards, which leaves the earlier positions valid.
func insertLostRules(was chain, left, current []string) []string {
	var commands []string
	current = slices.Clone(current)
	position := len(current)
	for _, rule := range slices.Backward(was.rules) {
		if i := slices.Index(current, rule); i >= 0 {
			position = min(position, i)
			continue
		}
		if slices.Contains(left, rule) || kubernetes.MatchString(rule) {
			continue
		}
		current = slices.Insert(current, position, rule)
		commands = append(commands, fmt.Sprintf("-I %s %d %s\n", was.name, position+1, rule))
	}
	return commands
}

// flushScript returns the input for `iptables-restore --noflush` that opens and empties each table
// from which the join took a rule or a policy, or "".
func flushScript(before, after string) string {
	afterTables := parseRules(after)
	var script strings.Builder
	for _, t := range parseRules(before) {
		var policies string
		flushed := false
		for _, was := range t.chains {
			left := findChain(afterTables, t.name, was.name)
			policyLost := was.restrictive() && !left.restrictive()
			rulesLost := len(insertLostRules(was, left.rules, nil)) > 0
			if policyLost || rulesLost {
				flushed = true
			}
			if was.policy != noPolicy {
				policies += fmt.Sprintf(":%s %s [0:0]\n", was.name, accept)
			}
		}
		if flushed {
			fmt.Fprintf(&script, "*%s\n%s-F\nCOMMIT\n", t.name, policies)
		}
	}
	return script.String()
}

// runScript changes each table in one transaction, so that no half-built firewall cuts off SSH.
func runScript(ctx context.Context, m *step.Machine, family, script string) error {
	if script == "" {
		return nil
	}
	if err := m.Write(step.File{Path: scriptPath, Content: script, Secret: true}); err != nil {
		return err
	}
	_, err := m.Run(ctx, family+"-restore", "--wait", "--noflush", scriptPath)
	return errors.Join(err, m.Remove(scriptPath))
}
