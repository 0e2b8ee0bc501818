package zab

// Outbid makes every later leader use an epoch above this one. A member may promise more than it was
// asked at any time; the price is an election.
func (n *Node) Outbid(epoch uint32) {
	if epoch <= n.epochs.Accepted || epoch >= maxEpoch {
		return
	}
	n.look()
	n.epochs.Accepted = epoch
	n.storeEpochs(func() {})
	n.reconsider()
}
