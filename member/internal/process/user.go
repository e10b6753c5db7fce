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
const (
	nobody   = "nobody"
	nobodyID = "65534"
)

// An account is the user that pods run as. The zero account stands for the agent's own user.
type account struct {
	// ids is "UID:GID:GROUP...", the form in which a supervisor is given the account.
	ids string
	// env holds the variables that name the user.
	env []string
}

// findAccount takes a user's name or id. Without one, root's pods run as nobody, and anyone else's as themselves.
func findAccount(name string) (account, error) {
	isRoot := os.Geteuid() == 0
	if name == "" && !isRoot {
		return account{}, nil
	}
	name = cmp.Or(name, nobody)
	u := lookUpUser(name)
	if u == nil {
		return account{}, fmt.Errorf("there is no user %q for pods to run as; make one, or name another", name)
	}
	if u.Uid == strconv.Itoa(os.Geteuid()) {
		return account{}, nil
	}
	if !isRoot {
		return account{}, fmt.Errorf("only root can run pods as %s; run the agent as root, or as that user", name)
	}
	groups, _ := u.GroupIds() // The user may have no other groups.
	ids := append([]string{u.Uid, u.Gid}, groups...)
	return account{
		ids: strings.Join(ids, ":"),
		env: []string{"HOME=" + u.HomeDir, "USER=" + u.Username, "LOGNAME=" + u.Username},
	}, nil
}

// lookUpUser finds a user by name or id, or returns nil. An id, and the name nobody, are good even if the host does not
// list them.
func lookUpUser(name string) *user.User {
	if u, err := user.Lookup(name); err == nil {
		return u
	}
	if u, err := user.LookupId(name); err == nil {
		return u
	}
	id := strings.Replace(name, nobody, nobodyID, 1)
	isNumber := strings.Trim(id, "0123456789") == ""
	if !isNumber {
		return nil
	}
	return &user.User{Uid: id, Gid: id, Username: name, HomeDir: "/"}
}

// parseCredential reads an account's ids. It returns nil for those of the zero account.
func parseCredential(ids string) (*syscall.Credential, error) {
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
