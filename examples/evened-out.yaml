# The hosts of four-hosts.yaml after a naive balancer has evened them out. If host-a fails, no host
# has room for the database. One move cures it.
nodes:
  - {name: host-a, capacity: {memory: 64Gi}}
  - {name: host-b, capacity: {memory: 64Gi}}
  - {name: host-c, capacity: {memory: 64Gi}}
  - {name: host-d, capacity: {memory: 64Gi}}
services:
  - {name: database, load: {memory: 40Gi}, placement: [host-a]}
  - {name: web01, load: {memory: 4Gi}, placement: [host-b]}
  - {name: web02, load: {memory: 4Gi}, placement: [host-b]}
  - {name: web03, load: {memory: 4Gi}, placement: [host-b]}
  - {name: web04, load: {memory: 4Gi}, placement: [host-b]}
  - {name: web05, load: {memory: 4Gi}, placement: [host-b]}
  - {name: web06, load: {memory: 4Gi}, placement: [host-b]}
  - {name: web07, load: {memory: 4Gi}, placement: [host-b]}
  - {name: web08, load: {memory: 4Gi}, placement: [host-b]}
  - {name: web09, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web10, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web11, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web12, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web13, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web14, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web15, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web16, load: {memory: 4Gi}, placement: [host-d]}
  - {name: web17, load: {memory: 4Gi}, placement: [host-d]}
  - {name: web18, load: {memory: 4Gi}, placement: [host-d]}
  - {name: web19, load: {memory: 4Gi}, placement: [host-d]}
  - {name: web20, load: {memory: 4Gi}, placement: [host-d]}
  - {name: web21, load: {memory: 4Gi}, placement: [host-d]}
  - {name: web22, load: {memory: 4Gi}, placement: [host-d]}
