# Six nodes in three racks: a busy midday, a failure, maintenance and a new node.
settings:
  metrics:
    cpu: {balancingThreshold: 1.5}
    memory: {balancingThreshold: 1.5}
nodes:
  - {name: a1, faultDomain: /a, capacity: {cpu: 32, memory: 128Gi}}
  - {name: a2, faultDomain: /a, capacity: {cpu: 32, memory: 128Gi}}
  - {name: b1, faultDomain: /b, capacity: {cpu: 32, memory: 128Gi}}
  - {name: b2, faultDomain: /b, capacity: {cpu: 32, memory: 128Gi}}
  - {name: c1, faultDomain: /c, capacity: {cpu: 32, memory: 128Gi}}
  - {name: c2, faultDomain: /c, capacity: {cpu: 32, memory: 128Gi}}
services:
  - {name: web, replicas: 3, load: {cpu: 3, memory: 4Gi}}
  - {name: db, stateful: true, partitions: 2, replicas: 3, load: {cpu: 4, memory: 24Gi}, secondaryLoad: {cpu: 1}}
  - {name: cache, partitions: 8, load: {cpu: 1, memory: 12Gi}}
  - {name: worker, partitions: 24, load: {cpu: 1.5, memory: 3Gi}}
simulation:
  duration: 24h
  noise: 5%
  moveRate: 1Gi
  failingMoves: 5%
  curves:
    - {services: web, metrics: cpu, factors: {6h: 1, 12h: 3, 18h: 1}}
  events:
    - {at: 3h, fail: b1}
    - {at: 5h, recover: b1}
    - {at: 14h, drain: a2}
    - {at: 16h, enable: a2}
    - {at: 20h, join: c2}
