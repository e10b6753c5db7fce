package registry

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Root is the brokers' own user in etcd, which manages the other users.
const Root = "root"

const agentUserPrefix = "agent-"

// AgentUser returns the name of the user for an agent's address on the bus.
func AgentUser(address string) string { return agentUserPrefix + address }

// Guard turns etcd's authentication on, and makes the agents' users exactly the keys of clusterOf. Each of those users
// reaches only its cluster's keys. Users are known by their certificates. Guard is not safe for concurrent use.
func (r *Registry) Guard(ctx context.Context, clusterOf map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := r.enableAuth(ctx); err != nil {
		return err
	}
	listed, err := r.etcd.UserList(ctx)
	if err != nil {
		return err
	}
	// A failure with one user does not hold up the others.
	var errs []error
	for _, name := range listed.Users {
		if strings.HasPrefix(name, agentUserPrefix) && clusterOf[name] == "" {
			errs = append(errs, r.removeUser(ctx, name))
		}
	}
	for name, cluster := range clusterOf {
		if r.completeUsers[name] && slices.Contains(listed.Users, name) {
			continue
		}
		err := r.addUser(ctx, name, clusterPrefix(cluster))
		r.completeUsers[name] = err == nil
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func (r *Registry) enableAuth(ctx context.Context) error {
	status, err := r.etcd.AuthStatus(ctx)
	if err != nil {
		return r.unreachable(err)
	}
	if status.Enabled {
		return nil
	}
	// etcd gives the role of this name every right, so it needs no prefix.
	if err := r.addUser(ctx, Root, ""); err != nil {
		return err
	}
	_, err = r.etcd.AuthEnable(ctx)
	return err
}

// addUser makes a user with a role of the same name, which may read and write the keys with a prefix. With an empty
// prefix the role is granted nothing. addUser is safe to repeat.
func (r *Registry) addUser(ctx context.Context, name, prefix string) error {
	_, err := r.etcd.RoleAdd(ctx, name)
	if err != nil && !errors.Is(err, rpctypes.ErrRoleAlreadyExist) {
		return err
	}
	if prefix != "" {
		readWrite := clientv3.PermissionType(clientv3.PermReadWrite)
		_, err := r.etcd.RoleGrantPermission(ctx, name, prefix, clientv3.GetPrefixRangeEnd(prefix), readWrite)
		if err != nil {
			return err
		}
	}
	_, err = r.etcd.UserAddWithOptions(ctx, name, "", &clientv3.UserAddOptions{NoPassword: true})
	if err != nil && !errors.Is(err, rpctypes.ErrUserAlreadyExist) {
		return err
	}
	_, err = r.etcd.UserGrantRole(ctx, name, name)
	return err
}

// removeUser removes a user and its role. It tries to remove the user even if the role cannot be removed.
func (r *Registry) removeUser(ctx context.Context, name string) error {
	_, roleErr := r.etcd.RoleDelete(ctx, name)
	if errors.Is(roleErr, rpctypes.ErrRoleNotFound) {
		roleErr = nil
	}
	_, userErr := r.etcd.UserDelete(ctx, name)
	return errors.Join(roleErr, userErr)
}
