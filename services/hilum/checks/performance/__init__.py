"""How well does a model do?"""
