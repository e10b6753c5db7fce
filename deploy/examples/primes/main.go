// Command primes counts the primes below a limit, as one gang. Each rank sieves its share of the numbers, and sends
// its count to rank 0. It knows nothing of Muster but RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"strconv"
	"time"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: primes LIMIT")
	}
	limit, rank, world := number(os.Args[1]), number(os.Getenv("RANK")), number(os.Getenv("WORLD_SIZE"))
	from, to := limit*rank/world, limit*(rank+1)/world
	count := sieve(from, to)
	fmt.Printf("rank %d of %d, in cluster %s, found %d primes from %d up to %d\n", rank, world, os.Getenv("MUSTER_CLUSTER"), count, from, to)

	var err error
	if rank > 0 {
		err = send(count)
	} else if count, err = gather(count, world); err == nil {
		fmt.Printf("all %d ranks reached rank 0: there are %d primes below %d\n", world, count, limit)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		log.Fatalf("%v; run this as a Muster job", err)
	}
	return n
}

// sieve counts the primes in [from, to).
func sieve(from, to int) (primes int) {
	composite := make([]bool, to-from)
	for d := 2; d*d < to; d += 1 + d%2 {
		for n := max(d*d, (from+d-1)/d*d); n < to; n += d {
			composite[n-from] = true
		}
	}
	for n := max(from, 2); n < to; n++ {
		if !composite[n-from] {
			primes++
		}
	}
	return primes
}

// send keeps trying, since rank 0 may not listen yet.
func send(count int) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(os.Getenv("MASTER_ADDR"), os.Getenv("MASTER_PORT")))
		if err == nil {
			_, err = fmt.Fprintln(conn, count)
			return errors.Join(err, conn.Close())
		}
		if ctx.Err() != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func gather(total, world int) (int, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(os.Getenv("MASTER_ADDR"), os.Getenv("MASTER_PORT")))
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	for range world - 1 {
		conn, err := listener.Accept()
		if err != nil {
			return 0, err
		}
		var count int
		_, err = fmt.Fscanln(conn, &count)
		if err := errors.Join(err, conn.Close()); err != nil {
			return 0, err
		}
		total += count
	}
	return total, nil
}
