# Four hosts that survive the loss of any one. Spreading the small machines evenly would end that:
# the database would then fit nowhere.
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
  - {name: web09, load: {memory: 4Gi}, placement: [host-b]}
  - {name: web10, load: {memory: 4Gi}, placement: [host-b]}
  - {name: web11, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web12, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web13, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web14, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web15, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web16, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web17, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web18, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web19, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web20, load: {memory: 4Gi}, placement: [host-c]}
  - {name: web21, load: {memory: 4Gi}, placement: [host-d]}
  - {name: web22, load: {memory: 4Gi}, placement: [host-d]}
