package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/servicehub/servicehub/internal/sandbox/network"
	"github.com/servicehub/servicehub/internal/sandbox/process"
)

const sharedEtcdMembers = 3

// EtcdMembers returns the processes of the hub's external etcd, if it has one.
func (s *Sandbox) EtcdMembers() []*process.Process { return s.etcdMembers }

// WipeEtcdMember kills one of EtcdMembers, and starts it again with an empty disk.
func WipeEtcdMember(member *process.Process) error {
	member.Stop()
	spec := member.Spec()
	return errors.Join(os.RemoveAll(filepath.Join(spec.Dir, spec.Name)), member.Start())
}

// prepareHubStore chooses the number of external etcd members. Later starts keep the first one's choice,
// since another store would not hold the hub's records.
func (s *Sandbox) prepareHubStore(context.Context) error {
	members := &s.options.EtcdMembers
	if _, given := s.options.hubFlag("etcd-servers"); given {
		*members = 0
		return nil
	}
	file := s.dir.state("hub-etcd.members")
	noted, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		if *members == 0 && s.options.Replicas > 1 {
			*members = sharedEtcdMembers
		}
		return os.WriteFile(file, []byte(strconv.Itoa(*members)), 0o600)
	}
	if err != nil {
		return err
	}
	if *members, err = strconv.Atoi(string(noted)); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if *members == 0 && s.options.Replicas > 1 {
		return fmt.Errorf("the hub's records in %s are in an embedded etcd, which replicas cannot share; choose another --dir, or delete this one", s.dir)
	}
	return nil
}

// startHubStore starts the external members and returns the hub's storage flags.
func (s *Sandbox) startHubStore() ([]string, error) {
	if _, given := s.options.hubFlag("etcd-servers"); given {
		return nil, nil
	}
	if s.options.EtcdMembers == 0 {
		return []string{"--data-dir=" + s.dir.state("hub")}, nil
	}
	dir := s.dir.state("hub-etcd")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for i := range s.options.EtcdMembers {
		name := fmt.Sprintf("etcd-%d", i)
		port, err := s.claimPort(name)
		if err != nil {
			return nil, err
		}
		member, err := s.runEtcdMember(name, dir, port, i, s.options.EtcdMembers)
		if err != nil {
			return nil, err
		}
		s.etcdMembers, s.hubEtcdURLs = append(s.etcdMembers, member), append(s.hubEtcdURLs, port.URL())
	}
	return etcdClientFlags(s.HubStore()), nil
}

func (s *Sandbox) runEtcdMember(name, dir string, port network.Port, index, members int) (*process.Process, error) {
	return s.run(process.Spec{
		Name: name, Path: s.options.program("sandbox"), Dir: dir, PIDFile: s.dir.path(name + ".pid"),
		Args: []string{
			"etcd-member",
			"--index=" + strconv.Itoa(index),
			"--members=" + strconv.Itoa(members),
			"--address=" + port.Address(),
			"--data-dir=" + name,
			"--ca-file=" + s.dir.pki("etcd-ca.crt"),
			"--cert-file=" + s.dir.pki("etcd.crt"),
			"--key-file=" + s.dir.pki("etcd.key"),
			"--client-cert-file=" + s.dir.pki("etcd-client.crt"),
			"--client-key-file=" + s.dir.pki("etcd-client.key"),
		},
	})
}
