package registry

import (
	"context"
	"errors"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Root is the user that brokers are, where they keep etcd's users.
const Root = "root"

const agentPrefix = "agent-"

// AgentUser returns the name of the user for an agent's address on the bus.
func AgentUser(address string) string { return agentPrefix + address }

func clusterKeys(cluster string) string { return "/muster/clusters/" + cluster + "/" }

// Guard has etcd check its users, and makes those the given ones beside Root. Each reaches only its cluster's keys.
// Users are known by their certificates. It is not safe for concurrent use.
func (r *Registry) Guard(ctx context.Context, clusterOf map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	status, err := r.etcd.AuthStatus(ctx)
	if err != nil {
		return r.unreachable(err)
	}
	if !status.Enabled {
		if err := r.addUser(ctx, Root, ""); err != nil {
			return err
		}
		if _, err := r.etcd.AuthEnable(ctx); err != nil {
			return err
		}
	}
	users, err := r.etcd.UserList(ctx)
	if err != nil {
		return err
	}
	for _, name := range users.Users {
		if strings.HasPrefix(name, agentPrefix) && clusterOf[name] == "" {
			_, errRole := r.etcd.RoleDelete(ctx, name)
			_, errUser := r.etcd.UserDelete(ctx, name)
			err = errors.Join(err, unless(errRole, rpctypes.ErrRoleNotFound), errUser)
		}
	}
	for name, cluster := range clusterOf {
		if !slices.Contains(users.Users, name) || !r.guarded[name] {
			added := r.addUser(ctx, name, clusterKeys(cluster))
			r.guarded[name], err = added == nil, errors.Join(err, added)
		}
	}
	return err
}

// addUser gives a user a role of the same name, for the keys with a prefix. It is safe to repeat.
func (r *Registry) addUser(ctx context.Context, name, prefix string) error {
	_, err := r.etcd.RoleAdd(ctx, name)
	if err = unless(err, rpctypes.ErrRoleAlreadyExist); err == nil && prefix != "" {
		_, err = r.etcd.RoleGrantPermission(ctx, name, prefix, clientv3.GetPrefixRangeEnd(prefix), clientv3.PermissionType(clientv3.PermReadWrite))
	}
	if err == nil {
		_, err = r.etcd.UserAddWithOptions(ctx, name, "", &clientv3.UserAddOptions{NoPassword: true})
	}
	if err = unless(err, rpctypes.ErrUserAlreadyExist); err == nil {
		_, err = r.etcd.UserGrantRole(ctx, name, name)
	}
	return err
}

func unless(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}
