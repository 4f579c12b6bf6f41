"""chronolens"""
