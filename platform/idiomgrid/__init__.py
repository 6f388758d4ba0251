"""Does this model, or this method, really understand idioms better?"""
