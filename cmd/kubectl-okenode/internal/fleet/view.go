package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"

	"okenode/cmd/kubectl-okenode/internal/compute"
	"okenode/cmd/kubectl-okenode/internal/hostlist"
)

const pageTimeout = time.Minute

// View is the cluster's Nodes, with any instances that it is given.
type View struct {
	Nodes typedv1.NodeInterface

	mu        sync.Mutex
	machines  map[string]Machine
	instances []compute.Instance
	// trouble is why the Nodes may be out of date.
	trouble error
}

func (v *View) page(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	return v.Nodes.List(ctx, options)
}

// Load lists the Nodes once.
func (v *View) Load(ctx context.Context) error {
	v.machines = map[string]Machine{}
	err := pager.New(v.page).EachListItem(ctx, metav1.ListOptions{}, func(node runtime.Object) error {
		v.put(node.(*corev1.Node))
		return nil
	})
	if err != nil {
		return fmt.Errorf("cannot list the Nodes: %w", err)
	}
	return nil
}

// Follow comes after Load, and keeps the Nodes current until ctx ends.
func (v *View) Follow(ctx context.Context) {
	source := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			list, err := v.page(ctx, options)
			if err != nil { // only a watch ends the trouble
				return nil, v.note(err)
			}
			return list, nil
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			events, err := v.Nodes.Watch(ctx, options)
			return events, v.note(err)
		},
	}
	go cache.NewReflector(cache.ToListWatcherWithWatchListSemantics(source, plainLists{}), &corev1.Node{}, store{v}, 0).RunWithContext(ctx)
}

// plainLists keeps the reflector from first trying a kind of watch that older API servers refuse.
type plainLists struct{}

func (plainLists) IsWatchListSemanticsUnSupported() bool { return true }

func (v *View) note(err error) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.trouble = nil; err != nil {
		v.trouble = errors.New("the Nodes cannot be watched: " + Clean(cmp.Or(errors.Unwrap(err), err).Error())) // the URL differs on each try
	}
	return err
}

// Trouble says why the Nodes may be out of date.
func (v *View) Trouble() error {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.trouble
}

func (v *View) put(node *corev1.Node) {
	node.Status.Images = nil // most of its size
	m := Read(node)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.machines[node.Name] = m
}

func (v *View) drop(gone func(name string) bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.machines, func(name string, _ Machine) bool { return gone(name) })
}

// store takes a reflector's news.
type store struct{ *View }

func (s store) Add(node any) error { return s.Update(node) }
func (s store) Resync() error      { return nil }

func (s store) Update(node any) error {
	s.put(node.(*corev1.Node))
	return nil
}

func (s store) Delete(node any) error {
	s.drop(func(name string) bool { return name == node.(*corev1.Node).Name })
	return nil
}

func (s store) Replace(nodes []any, _ string) error {
	listed := map[string]bool{}
	for _, node := range nodes {
		s.put(node.(*corev1.Node))
		listed[node.(*corev1.Node).Name] = true
	}
	s.drop(func(name string) bool { return !listed[name] })
	return nil
}

// SetInstances replaces what OCI has said.
func (v *View) SetInstances(instances []compute.Instance) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.instances = instances
}

// Machine returns an instance's Node, which may have another name by now, without what OCI has said.
func (v *View) Machine(name, instance string) (Machine, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if m, ok := v.machines[name]; ok && m.Instance == instance {
		return m.Judged(time.Now()), true
	}
	for _, m := range v.machines {
		if instance != "" && m.Instance == instance {
			return m.Judged(time.Now()), true
		}
	}
	return Machine{}, false
}

// Machines returns them all, judged and in order. An instance without a Node counts if it has GPUs
// or the shape of one of okenode's nodes, which leaves out bastions and the like.
func (v *View) Machines() (all []Machine) {
	v.mu.Lock()
	defer v.mu.Unlock()
	instances, joined, shapes, now := map[string]compute.Instance{}, map[string]bool{}, map[string]bool{}, time.Now()
	for _, i := range v.instances {
		instances[i.ID] = i
	}
	for _, m := range v.machines {
		if i, ok := instances[m.Instance]; ok {
			m, joined[i.ID] = m.With(i), true
		}
		shapes[m.Shape] = shapes[m.Shape] || m.Managed()
		all = append(all, m.Judged(now))
	}
	for _, i := range instances {
		if !joined[i.ID] && !strings.HasPrefix(i.State, "TERMINAT") && (shapes[i.Shape] || strings.Contains(i.Shape, "GPU")) {
			all = append(all, Machine{}.With(i).Judged(now))
		}
	}
	slices.SortFunc(all, func(a, b Machine) int {
		if order := hostlist.Compare(a.order, b.order); order != 0 {
			return order
		}
		return strings.Compare(a.Instance, b.Instance)
	})
	return all
}
