package process

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"
)

// The unprivileged user that every Unix has, with its usual id for a host that lists no users.
const nobody, nobodyID = "nobody", "65534"

// An account is the user that pods run as, if that is not the agent's own.
type account struct {
	// ids is "UID:GID:GROUP...", for a supervisor.
	ids string
	env []string
}

// findAccount takes a user's name or id. Without one, root's pods run as nobody, and anyone else's as themselves.
func findAccount(name string) (account, error) {
	if name == "" && os.Geteuid() != 0 {
		return account{}, nil
	}
	name = cmp.Or(name, nobody)
	u, err := user.Lookup(name)
	if err != nil {
		u, err = user.LookupId(name)
	}
	if id := strings.Replace(name, nobody, nobodyID, 1); err != nil && strings.Trim(id, "0123456789") == "" {
		u, err = &user.User{Uid: id, Gid: id, Username: name, HomeDir: "/"}, nil
	}
	switch {
	case err != nil:
		return account{}, fmt.Errorf("there is no user %q for pods to run as; make one, or name another", name)
	case u.Uid == strconv.Itoa(os.Geteuid()):
		return account{}, nil
	case os.Geteuid() != 0:
		return account{}, fmt.Errorf("only root can run pods as %s; run the agent as root, or as that user", name)
	}
	groups, _ := u.GroupIds() // it may have no others
	return account{strings.Join(append([]string{u.Uid, u.Gid}, groups...), ":"), []string{"HOME=" + u.HomeDir, "USER=" + u.Username, "LOGNAME=" + u.Username}}, nil
}

// credential reads an account's ids. It returns nil for none.
func credential(ids string) (*syscall.Credential, error) {
	var numbers []uint32
	for text := range strings.FieldsFuncSeq(ids, func(r rune) bool { return r == ':' }) {
		n, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return nil, err
		}
		numbers = append(numbers, uint32(n))
	}
	if numbers == nil {
		return nil, nil
	}
	return &syscall.Credential{Uid: numbers[0], Gid: numbers[1], Groups: numbers[2:]}, nil
}
