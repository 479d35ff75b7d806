# A small shop in three racks, on a bad morning: one node is down, a new service has yet to start,
# and the two name servers share a rack.
settings:
  metrics:
    memory: {balancingThreshold: 1.2, buffer: 10%}
    cpu: {balancingThreshold: 1.5, weight: medium}
nodes:
  - {name: r1-db, type: storage, faultDomain: /rack1, labels: {ssd: "true"}, capacity: {memory: 256Gi, cpu: 48}}
  - {name: r2-db, type: storage, faultDomain: /rack2, labels: {ssd: "true"}, capacity: {memory: 256Gi, cpu: 48}}
  - {name: r3-db, type: storage, faultDomain: /rack3, labels: {ssd: "true"}, capacity: {memory: 256Gi, cpu: 48}}
  - {name: r1-app1, type: app, faultDomain: /rack1, capacity: {memory: 128Gi, cpu: 32}}
  - {name: r1-app2, type: app, faultDomain: /rack1, capacity: {memory: 128Gi, cpu: 32}, state: down}
  - {name: r2-app1, type: app, faultDomain: /rack2, capacity: {memory: 128Gi, cpu: 32}}
  - {name: r2-app2, type: app, faultDomain: /rack2, capacity: {memory: 128Gi, cpu: 32}}
  - {name: r3-app1, type: app, faultDomain: /rack3, capacity: {memory: 128Gi, cpu: 32}}
  - {name: r3-app2, type: app, faultDomain: /rack3, capacity: {memory: 128Gi, cpu: 32}}
services:
  - name: orders-db
    stateful: true
    partitions: 3
    load: {memory: 48Gi, cpu: 12}
    secondaryLoad: {cpu: 3}
    constraint: ssd == true
    moveCost: high
    placement:
      - r1-db
      - r2-db
      - r3-db
      - {node: r1-db, partition: 1}
      - {node: r2-db, partition: 1}
      - {node: r3-db, partition: 1}
      - {node: r1-db, partition: 2}
      - {node: r2-db, partition: 2}
      - {node: r3-db, partition: 2}
  - name: storefront
    load: {memory: 16Gi, cpu: 4}
    constraint: NodeType == app
    placement: [r1-app2, r2-app1, r3-app1]
  - name: search
    replicas: 2
    load: {memory: 24Gi, cpu: 6}
    constraint: NodeType == app
  - {name: mail, load: {memory: 8Gi, cpu: 2}, constraint: NodeType == app, placement: [r2-app1]}
  - {name: reports, load: {memory: 32Gi, cpu: 8}, constraint: NodeType == app, ha: false, placement: [r2-app1]}
  - {name: dns1, load: {memory: 2Gi, cpu: 1}, constraint: NodeType == app, placement: [r3-app1]}
  - {name: dns2, load: {memory: 2Gi, cpu: 1}, constraint: NodeType == app, placement: [r3-app2]}
affinity:
  - {apart: [dns1, dns2], by: faultDomain}
