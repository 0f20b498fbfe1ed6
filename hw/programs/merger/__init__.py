"""The merger: a block that multiplies two sparse matrices by Gustavson's rule.

Row i of C is the sum of a_ik times row k of B. A processing element merges those rows in a radix trie over
their columns, at a product a cycle. Clusters of elements share caches, and store C's rows in order.
"""
