"""fewlabel on mrjob, for Hadoop and EMR."""
