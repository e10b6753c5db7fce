# Books 2 CPUs for five minutes within the next hour, and runs a job in that slot.
kind: Reservation
name: slot
queue: research
arrival: +10s
deadline: +1h
stages:
  - {count: 2, resources: {cpu: 1}, duration: 5m}
---
kind: Job
name: booked
queue: research
reservation: slot
podSets:
  - {count: 2, resources: {cpu: 1}, command: [date]}
