"""From what the person perceives and believes to the probability of what they do."""
